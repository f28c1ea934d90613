// SPDX-License-Identifier: GPL-2.0
/* ptctl export bolt: the pre-aggregated profile that "perf2bolt --pa" reads. */
#include "../ptctl.h"
#include "export.h"
#include "tally.h"

static const char help[] =
	"Usage: ptctl export bolt [OPTIONS] [FILE]\n"
	"Write the exact branch counts of one binary, as a profile for perf2bolt.\n"
	"Without --binary, that is the one program that ran.\n"
	"\n"
	"Options:\n" TALLY_HELP "\n"
	"Examples:\n"
	"  ptctl export bolt -o app.profile app.ptb\n"
	"  perf2bolt app --pa -p app.profile -o app.fdata\n";

static bool is_library(const char *path)
{
	const char *suffix = strstr(basename(path), ".so");

	return path[0] == '[' || (suffix && (!suffix[3] || suffix[3] == '.'));
}

static struct ptb_object *choose_object(const struct tally *tally)
{
	struct ptb_object *chosen = NULL;

	for (size_t i = 0; i < tally->nr_files; i++) {
		struct ptb_object *object = tally->files[i].object;

		if (!tally->files[i].chosen || (!tally->binaries.count && is_library(object->path)))
			continue;
		if (chosen)
			fail("a profile is for one binary, but both %s and %s ran: choose with --binary or --pid",
			     chosen->path, object->path);
		chosen = object;
	}
	if (!chosen)
		fail("no readable program ran; for a library, give --binary");
	return chosen;
}

static void put_location(FILE *out, bool inside, u64 address)
{
	if (inside)
		fprintf(out, " %llx", address);
	else
		fputs(" X:0", out);
}

/*
 * BOLT finds no basic blocks in the PLT or in the C runtime's start-up code, whose
 * symbols have no size, and would count every run there as a mismatch.
 */
static bool has_blocks(const struct ptb_object *object, u64 address)
{
	const struct ptb_symbol *symbol = ptb_table_find(&object->table, address);

	return symbol && symbol->rank != PTB_RANK_LABEL && !(symbol->flags & PTB_FUNCTION_PLT);
}

static void put_run(FILE *out, const struct run *run, const struct ptb_object *object)
{
	bool from_inside = run->function->object == object, to_inside = run->target == object;

	/* The trace does not say which branches were mispredicted. */
	if (run->kind <= PTB_RET && (from_inside || to_inside)) {
		fputc('B', out);
		put_location(out, from_inside, run->end);
		put_location(out, to_inside, run->to);
		fprintf(out, " %llu 0\n", run->count);
	}
	if (from_inside && has_blocks(object, run->start))
		fprintf(out, "%c %llx %llx %llu\n", run->jumped ? 'F' : 'f', run->start, run->end,
			run->count);
}

int export_bolt(int argc, char **argv)
{
	static const struct option options[] = { TALLY_OPTIONS, {} };
	struct ptb_object *object;
	struct tally tally = {};
	FILE *out;
	int option;

	while ((option = next_option(argc, argv, "o:", options, help)) != -1)
		tally_option(&tally, option, optarg);
	tally_read(&tally, argc, argv, "a BOLT profile");
	object = choose_object(&tally);
	ptb_object_load(object);

	out = export_open(tally.output);
	for (size_t i = 0; i < tally.nr_runs; i++) {
		if (input_wants_function(&tally.input, tally.runs[i]->function->id))
			put_run(out, tally.runs[i], object);
	}
	export_close(out, tally.output);
	if (tally.input.by_symbol && !tally.input.symbol_matched)
		warning("no function of that name ran");
	return tally_finish(&tally);
}
