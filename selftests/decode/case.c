// SPDX-License-Identifier: GPL-2.0
#include <err.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "case.h"
#include "decode/errata.h"
#include "raw/raw.h"

static void load_trace(struct trace_case *c, const char *folder)
{
	char path[PATH_MAX];
	struct ptb_raw raw = {};
	struct ptb_error error;

	snprintf(path, sizeof(path), "%s/trace.pt", folder);
	if (access(path, F_OK))
		snprintf(path, sizeof(path), "%s/trace.pt.zst", folder);
	if (ptb_raw_open(&raw, path, &error))
		errx(1, "%s", error.text);

	for (size_t room = 0; c->trace_size == room;) {
		room = 2 * room + 4096;
		c->trace = realloc(c->trace, room);
		if (!c->trace)
			errx(1, "no memory");
		if (ptb_raw_fill(&raw, c->trace, &c->trace_size, room, &error))
			errx(1, "%s", error.text);
	}
	ptb_raw_close(&raw);
}

static void add_image(struct ptb_decode_image *image, const char *folder, const char *text)
{
	char name[256], *path;

	if (sscanf(text, "%255s %" SCNx64 " %" SCNx64 " %" SCNx64, name, &image->offset,
		   &image->size, &image->address) != 4 ||
	    asprintf(&path, "%s/%s", folder, name) < 0)
		errx(1, "%s: bad image %s", folder, text);
	image->path = path;
}

static void set_value(struct trace_case *c, const char *key, char *text)
{
	struct ptb_flow_segment *segment = &c->segment;
	u64 number = strtoull(text, NULL, 10);

	if (!strcmp(key, "filter") && segment->nr_filters < PTB_MAX_RANGES) {
		segment->filters[segment->nr_filters].first = strtoull(text, &text, 16);
		segment->filters[segment->nr_filters++].last = strtoull(text, NULL, 16);
	} else if (!strcmp(key, "cpu")) {
		if (sscanf(text, "%u/%u/%u", &c->family, &c->model, &c->stepping) >= 2)
			c->config.errata |= ptb_errata_for_cpu(c->family, c->model, c->stepping);
	} else if (!strcmp(key, "erratum") && !strncmp(text, "bdm70", 5)) {
		c->config.errata |= PTB_ERRATUM_BDM70;
	} else if (!strcmp(key, "mtc_freq")) {
		c->config.timing.mtc_freq = number;
	} else if (!strcmp(key, "nom_freq")) {
		c->config.timing.nom_freq = number;
	} else if (!strcmp(key, "cpuid_15_eax")) {
		c->config.timing.cpuid_15_eax = number;
	} else if (!strcmp(key, "cpuid_15_ebx")) {
		c->config.timing.cpuid_15_ebx = number;
	} else if (!strcmp(key, "branches")) {
		c->branches = number;
	} else if (!strcmp(key, "errors")) {
		c->errors = number;
	} else if (!strcmp(key, "command")) {
		c->command = strdup(text);
	}
}

struct trace_case *case_load(const char *folder)
{
	struct trace_case *c = calloc(1, sizeof(*c));
	struct ptb_error error;
	size_t nr_images = 0;
	char line[PATH_MAX];
	FILE *file;

	snprintf(line, sizeof(line), "%s/case.txt", folder);
	file = fopen(line, "r");
	if (!c || !file)
		err(1, "%s", line);

	while (fgets(line, sizeof(line), file)) {
		char *text = line, *key = strsep(&text, " ");

		if (text && !strcmp(key, "image") && nr_images < CASE_MAX_IMAGES)
			add_image(&c->images[nr_images++], folder, text);
		else if (text)
			set_value(c, key, text);
	}
	fclose(file);

	if (ptb_code_space_load(&c->code, c->images, nr_images, &error))
		errx(1, "%s", error.text);
	c->config.read_code = ptb_code_space_read;
	c->config.owner = &c->code;
	c->segment.clock = (struct ptb_flow_clock){ .mult = 1, .latest = U64_MAX };
	load_trace(c, folder);
	return c;
}

void case_free(struct trace_case *c)
{
	for (size_t i = 0; i < c->code.nr_images; i++)
		free((char *)c->images[i].path);
	ptb_code_space_exit(&c->code);
	free(c->command);
	free(c->trace);
	free(c);
}
