// SPDX-License-Identifier: GPL-2.0
/* ptctl import */
#include <inttypes.h>
#include <ptb/import.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ptctl.h"

static const char help[] =
	"Usage: ptctl import [OPTIONS] -o FILE SOURCE\n"
	"Decode another tool's Intel PT trace into a recording.  It needs no module.\n"
	"SOURCE is a perf.data, or - for one on standard input; the folder that\n"
	"'perf record --kcore' makes; or an LLDB bundle's trace.json or folder.\n"
	"\n"
	"Options:\n"
	"  -o, --output=FILE      the recording; - is standard output\n"
	"  -z, --compress         with zstd, as for a FILE that ends in .zst\n"
	"      --search=FOLDER    also look here for the traced files; may be repeated\n"
	"      --carry-binaries   copy the traced programs and libraries into it\n"
	"\n"
	"Examples:\n"
	"  perf record -e intel_pt//u -- ls\n"
	"  ptctl import -o ls.ptb perf.data\n"
	"  perf record -e intel_pt//u -o - -- ls | ptctl import -o ls.ptb -\n"
	"  ptctl import -o crash.ptb --search=sysroot bundle/trace.json\n";

static void show_progress(void *owner, uint64_t done, uint64_t total)
{
	progress("importing", done, total);
}

static const char *check_folder(const char *path)
{
	struct stat status;

	if (stat(path, &status))
		fail("--search: cannot find %s: %m", path);
	if (!S_ISDIR(status.st_mode))
		fail_usage("--search takes a folder, and %s is not one", path);
	return path;
}

int cmd_import(int argc, char **argv)
{
	static const struct option options[] = {
		{ "output", required_argument, NULL, 'o' },
		{ "compress", no_argument, NULL, 'z' },
		{ "search", required_argument, NULL, 'B' },
		{ "carry-binaries", no_argument, NULL, 'C' },
		{},
	};
	const char **folders = need(calloc(argc, sizeof(*folders))), **next_folder = folders;
	struct ptb_import_config config = {
		.size = sizeof(config),
		.binary_folders = folders,
		.progress = show_progress,
		.warn = library_warning,
	};
	struct ptb_error error;
	int64_t gaps;
	int option;

	while ((option = next_option(argc, argv, "o:z", options, help)) != -1) {
		if (option == 'o')
			config.output = optarg;
		else if (option == 'B')
			*next_folder++ = check_folder(optarg);
		else
			config.flags |=
				option == 'z' ? PTB_IMPORT_COMPRESS : PTB_IMPORT_CARRY_BINARIES;
	}
	if (argc - optind != 1)
		fail_usage("name one source: a perf.data or an LLDB trace bundle");
	if (!config.output)
		fail_usage("name the recording with -o FILE");
	config.source = argv[optind];
	if (!strcmp(config.source, "-") && isatty(STDIN_FILENO))
		fail_usage("standard input is a terminal, and a perf.data is not text");

	gaps = ptb_import(&config, &error);
	free(folders);
	if (gaps < 0)
		fail("%s", error.text);
	if (gaps)
		warning("the trace has %" PRId64 " gap%s", gaps, gaps == 1 ? "" : "s");
	return EXIT_SUCCESS;
}
