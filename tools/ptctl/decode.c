// SPDX-License-Identifier: GPL-2.0
/* ptctl decode: a raw trace and its code, to a recording. */
#include <inttypes.h>
#include <ptb/decode.h>

#include "processor.h"

static const char help[] =
	"Usage: ptctl decode [OPTIONS] -o FILE TRACE\n"
	"Decode a raw Intel PT trace into a recording.  TRACE may be -, or compressed\n"
	"with zstd.  Addresses, offsets and sizes of images are hex, with or without 0x.\n"
	"\n"
	"Options:\n"
	"  -o, --output=FILE       the recording; - is standard output\n"
	"  -z, --compress          with zstd, as for a FILE that ends in .zst\n"
	"      --count             keep only how often each edge was taken\n"
	"      --image=FILE:OFFSET:SIZE:VADDR\n"
	"                          code that ran; repeat it, and the later one counts\n"
	"      --filter=FIRST-LAST\n"
	"                          an address range that the CPU traced; up to 4\n"
	"      --guests=skip|decode\n"
	"                          make a gap of what virtual machines ran, or take the\n"
	"                          images for theirs too (default: as the trace begins)\n"
	"  -j, --jobs=N            threads, up to 64 (default: one a CPU, up to 8)\n"
	"      --cache-size=SIZE   for each thread, 256K to 1G (default 32M)\n" PROCESSOR_HELP "\n"
	"Examples:\n"
	"  ptctl decode --image code.bin:0:2000:401000 --cpu 6/85 -o run.ptb trace.pt\n"
	"  ptctl decode --image ./app:1000:5000:401000 -o - trace.pt.zst | ptctl dump -\n";

enum {
	OPTION_IMAGE = 0x100,
	OPTION_COUNT,
	OPTION_FILTER,
	OPTION_GUESTS,
	OPTION_CACHE_SIZE
};

static const struct option long_options[] = {
	{ "output", required_argument, NULL, 'o' },
	{ "compress", no_argument, NULL, 'z' },
	{ "count", no_argument, NULL, OPTION_COUNT },
	{ "image", required_argument, NULL, OPTION_IMAGE },
	{ "filter", required_argument, NULL, OPTION_FILTER },
	{ "guests", required_argument, NULL, OPTION_GUESTS },
	{ "jobs", required_argument, NULL, 'j' },
	{ "cache-size", required_argument, NULL, OPTION_CACHE_SIZE },
	PROCESSOR_OPTIONS,
	{},
};

/* Splits @text from the right, since the file's name may hold colons. */
static struct ptb_decode_image parse_image(char *text)
{
	char *fields[3], *end = text + strlen(text);

	for (int i = 2; i >= 0; i--) {
		end = memrchr(text, ':', end - text);
		if (!end || end == text)
			fail_usage("--image takes FILE:OFFSET:SIZE:VADDR, not '%s'", text);
		fields[i] = end + 1;
	}
	for (int i = 0; i < 3; i++)
		fields[i][-1] = '\0';

	return (struct ptb_decode_image){
		.path = text,
		.offset = parse_hex("--image's OFFSET", fields[0]),
		.size = parse_hex("--image's SIZE", fields[1]),
		.address = parse_hex("--image's VADDR", fields[2]),
	};
}

static struct ptb_decode_filter parse_filter(char *text)
{
	char *dash = strchr(text, '-');
	struct ptb_decode_filter filter;

	if (!dash)
		fail_usage("--filter takes FIRST-LAST, not '%s'", text);
	*dash = '\0';
	filter.first = parse_hex("--filter", text);
	filter.last = parse_hex("--filter", dash + 1);
	if (filter.first > filter.last)
		fail_usage("--filter %s-%s ends before it starts", text, dash + 1);
	return filter;
}

static u32 parse_guests(const char *text)
{
	static const char *const words[] = { "skip", "decode" };

	return parse_choice("--guests", text, words, ARRAY_SIZE(words)) ? PTB_DECODE_GUESTS :
									  PTB_DECODE_HOST;
}

static void show_progress(void *owner, uint64_t done, uint64_t total)
{
	progress("decoding", done, total);
}

int cmd_decode(int argc, char **argv)
{
	struct ptb_decode_image *images = need(calloc(argc, sizeof(*images)));
	struct ptb_decode_filter filters[PTB_MAX_RANGES];
	struct ptb_decode_config config = {
		.size = sizeof(config),
		.images = images,
		.filters = filters,
		.progress = show_progress,
		.warn = library_warning,
	};
	struct processor processor = {};
	struct ptb_error error;
	int64_t gaps;
	int option;

	while ((option = next_option(argc, argv, "o:zj:", long_options, help)) != -1) {
		switch (option) {
		case 'o':
			config.output = optarg;
			break;
		case 'z':
			config.flags |= PTB_DECODE_COMPRESS;
			break;
		case 'j':
			config.nr_threads = parse_number("--jobs", optarg, PTB_DECODE_MAX_THREADS);
			break;
		case OPTION_COUNT:
			config.flags |= PTB_DECODE_COUNT;
			break;
		case OPTION_IMAGE:
			images[config.nr_images++] = parse_image(optarg);
			break;
		case OPTION_FILTER:
			if (config.nr_filters == PTB_MAX_RANGES)
				fail_usage("a CPU has at most %d filters", PTB_MAX_RANGES);
			filters[config.nr_filters++] = parse_filter(optarg);
			break;
		case OPTION_GUESTS:
			config.flags &= ~(PTB_DECODE_HOST | PTB_DECODE_GUESTS);
			config.flags |= parse_guests(optarg);
			break;
		case OPTION_CACHE_SIZE:
			config.cache_size = parse_size("--cache-size", optarg);
			break;
		default:
			processor_option(&processor, option, optarg);
		}
	}
	if (optind != argc - 1)
		fail_usage("name one trace, or - for standard input");
	if (!config.output)
		fail_usage("name the recording with -o FILE");

	config.source = argv[optind];
	config.errata = processor.errata;
	config.cpuid_15_eax = processor.time.cpuid_15_eax;
	config.cpuid_15_ebx = processor.time.cpuid_15_ebx;
	config.mtc_freq = processor.time.mtc_freq;
	config.nom_freq = processor.time.nom_freq;
	gaps = ptb_decode(&config, &error);
	free(images);
	if (gaps < 0)
		fail("%s", error.text);
	if (gaps)
		warning("the trace has %" PRId64 " gap%s", gaps, gaps == 1 ? "" : "s");
	return EXIT_SUCCESS;
}
