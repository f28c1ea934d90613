// SPDX-License-Identifier: GPL-2.0
/*
 * ptctl export lcov: a tracefile as geninfo(1) describes it.
 *
 * lcov 2 refuses a file whose parts disagree.  To it, a function holds all lines up
 * to the next function's, and has run if and only if one of them has; and a line
 * with branches has run if and only if one of those has.
 */
#include <search.h>

#include "../ptctl.h"
#include "coverage.h"
#include "export.h"

static const char help[] =
	"Usage: ptctl export lcov [OPTIONS] [FILE]\n"
	"Write which lines, functions and branches ran, and how often.  The binaries need\n"
	"debug information (-g) and no instrumentation.\n"
	"\n"
	"Options:\n"
	"      --source=PATTERN   only source files whose path or name matches this glob;\n"
	"                         by default those that are on this machine\n" TALLY_HELP "\n"
	"Examples:\n"
	"  ptctl record -o tests.ptb -- ./tests\n"
	"  ptctl export lcov --source=\"$PWD/*\" -o tests.info tests.ptb\n"
	"  genhtml --branch-coverage -o coverage tests.info\n";

/* A stretch of the sorted facts. */
struct facts {
	struct fact *first, *end;
};

/* One source file. */
struct record {
	const char *path;
	struct facts functions, branches, lines;
};

static struct facts take_section(struct facts *all, const char *path, enum fact_type type)
{
	struct facts section = { .first = all->first };

	while (all->first != all->end && all->first->path == path && all->first->type == type)
		all->first++;
	section.end = all->first;
	return section;
}

/* Takes the facts about @line off the front, and drops those before them. */
static struct facts take_line(struct facts *all, u32 line)
{
	struct facts taken;

	while (all->first != all->end && all->first->line < line)
		all->first++;
	taken.first = all->first;
	while (all->first != all->end && all->first->line == line)
		all->first++;
	taken.end = all->first;
	return taken;
}

static bool any_ran(struct facts facts)
{
	while (facts.first != facts.end && !facts.first->count)
		facts.first++;
	return facts.first != facts.end;
}

/* Leaves one fact for each function, or for each line. */
static void add_up(struct facts *facts)
{
	struct fact *out = facts->first;

	for (struct fact *next = facts->first; next != facts->end;) {
		struct fact sum = *next;
		u64 busiest = 0;

		sum.count = 0;
		for (struct fact *copy = next;
		     next != facts->end && next->line == sum.line && next->name == sum.name;
		     next++) {
			/* In each function that has it, a line ran as often as its busiest piece. */
			if (sum.type != FACT_LINE || next->file != copy->file ||
			    next->address != copy->address) {
				sum.count += busiest;
				busiest = 0;
				copy = next;
			}
			busiest = next->count > busiest ? next->count : busiest;
			sum.seen |= next->seen;
		}
		sum.count = (sum.count + busiest) ?: sum.seen;
		*out++ = sum;
	}
	facts->end = out;
}

/*
 * Makes @lines agree with the @functions that start at the first of them.  Returns
 * false if that would take a lie, as when a lambda never ran and the code after it did.
 */
static bool reconcile(struct facts functions, struct facts lines)
{
	if (any_ran(functions)) {
		lines.first->count = lines.first->count ?: 1;
		return true;
	}
	for (const struct fact *line = lines.first; line != lines.end; line++) {
		if (line->seen || (line == lines.first && line->count))
			return false;
	}
	/* These are statements without code, which got the count of what lies behind them. */
	for (struct fact *line = lines.first; line != lines.end; line++)
		line->count = 0;
	return true;
}

/* Goes backwards, since the lines of a function that is left out fall to the one before. */
static size_t reconcile_functions(struct record *record)
{
	struct fact *first = record->functions.first, *kept = record->functions.end;
	struct facts group = { kept, kept }, lines = { record->lines.end, record->lines.end };
	size_t left_out;

	while (group.first != first) {
		u32 line = group.first[-1].line;

		group.end = group.first;
		while (group.first != first && group.first[-1].line == line)
			group.first--;
		while (lines.first != record->lines.first && lines.first[-1].line >= line)
			lines.first--;
		if (lines.first == lines.end || !reconcile(group, lines))
			continue;
		kept -= group.end - group.first;
		memmove(kept, group.first, (group.end - group.first) * sizeof(*kept));
		lines.end = lines.first;
	}
	left_out = kept - first;
	record->functions.first = kept;
	return left_out;
}

static int compare_pointers(const void *a, const void *b)
{
	return COMPARE((uintptr_t)a, (uintptr_t)b);
}

static void keep_name(void *name)
{
}

/* lcov knows a function by its name, which lambdas may share: later ones get their line too. */
static void put_function_records(FILE *out, struct facts functions, bool counts)
{
	void *names = NULL;

	for (const struct fact *fact = functions.first; fact != functions.end; fact++) {
		if (counts)
			fprintf(out, "FNDA:%llu,%s", fact->count, fact->name);
		else
			fprintf(out, "FN:%u,%s", fact->line, fact->name);
		if (tfind(fact->name, &names, compare_pointers))
			fprintf(out, "@%u", fact->line);
		fputc('\n', out);
		need(tsearch(fact->name, &names, compare_pointers));
	}
	tdestroy(names, keep_name);
}

static void put_totals(FILE *out, const char *key, struct facts facts)
{
	size_t hit = 0;

	for (const struct fact *fact = facts.first; fact != facts.end; fact++)
		hit += fact->count > 0;
	fprintf(out, "%sF:%td\n%sH:%zu\n", key, facts.end - facts.first, key, hit);
}

/* Each conditional branch of a line is a block, whose branch 0 falls through. */
static void put_branches(FILE *out, struct facts all, struct facts lines)
{
	size_t found = 0, hit = 0;

	while (all.first != all.end) {
		u32 line = all.first->line;
		struct facts branches = take_line(&all, line);

		if (any_ran(take_line(&lines, line)) && !any_ran(branches))
			continue;
		for (const struct fact *fact = branches.first; fact != branches.end; fact++) {
			u64 ways[] = { fact->count - fact->taken, fact->taken };

			for (size_t way = 0; way < ARRAY_SIZE(ways); way++) {
				fprintf(out, "BRDA:%u,%td,%zu,", line, fact - branches.first, way);
				if (fact->count)
					fprintf(out, "%llu\n", ways[way]);
				else
					fputs("-\n", out);
				found++;
				hit += ways[way] > 0;
			}
		}
	}
	fprintf(out, "BRF:%zu\nBRH:%zu\n", found, hit);
}

static void put_record(FILE *out, const struct record *record)
{
	fprintf(out, "TN:\nSF:%s\n", record->path);
	put_function_records(out, record->functions, false);
	put_function_records(out, record->functions, true);
	put_totals(out, "FN", record->functions);
	put_branches(out, record->branches, record->lines);
	for (const struct fact *line = record->lines.first; line != record->lines.end; line++)
		fprintf(out, "DA:%u,%llu\n", line->line, line->count);
	put_totals(out, "L", record->lines);
	fputs("end_of_record\n", out);
}

/* Returns how many functions it has left out. */
static size_t put_records(FILE *out, struct facts facts)
{
	size_t left_out = 0;

	while (facts.first != facts.end) {
		struct record record = { .path = facts.first->path };

		record.functions = take_section(&facts, record.path, FACT_FUNCTION);
		record.branches = take_section(&facts, record.path, FACT_BRANCH);
		record.lines = take_section(&facts, record.path, FACT_LINE);
		add_up(&record.functions);
		add_up(&record.lines);
		left_out += reconcile_functions(&record);
		put_record(out, &record);
	}
	return left_out;
}

static void gather(struct coverage *coverage, struct tally *tally)
{
	for (size_t i = 0; i < tally->nr_files; i++) {
		if (tally->files[i].chosen)
			coverage_add(coverage, tally, i);
	}
	if (!coverage->nr_facts && coverage->nr_absent)
		fail("no source file is on this machine: --source='*' does without them");
	if (!coverage->nr_facts)
		fail("none of the chosen code has source lines: check the filters, build it with -g%s",
		     tally->binaries.count ?
			     "" :
			     ", and give --binary if its source paths are relative");
	coverage_sort(coverage);
}

int export_lcov(int argc, char **argv)
{
	enum {
		SOURCE = 256
	};
	static const struct option options[] = {
		{ "source", required_argument, NULL, SOURCE },
		TALLY_OPTIONS,
		{},
	};
	struct coverage coverage = {};
	struct tally tally = {};
	size_t left_out;
	FILE *out;
	int option;

	while ((option = next_option(argc, argv, "o:", options, help)) != -1) {
		if (option == SOURCE)
			strings_add(&coverage.sources, optarg);
		else
			tally_option(&tally, option, optarg);
	}
	tally_read(&tally, argc, argv, "coverage");
	gather(&coverage, &tally);

	out = export_open(tally.output);
	left_out = put_records(
		out, (struct facts){ coverage.facts, coverage.facts + coverage.nr_facts });
	export_close(out, tally.output);
	if (coverage.nr_absent && !ferror(stdout))
		warning("source files left out as they are not on this machine: %zu; --source='*' keeps them",
			coverage.nr_absent);
	if (left_out && !ferror(stdout))
		warning("functions left out as they never ran but share lines with code that did: %zu",
			left_out);
	coverage_clear(&coverage);
	return tally_finish(&tally);
}
