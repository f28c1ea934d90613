// SPDX-License-Identifier: GPL-2.0
/* The packet and query decoders where libipt 2.0 is no guide: configuration, errors, new packets. */
#include <kselftest_harness.h>

#include "bytes.h"
#include "decode/errata.h"
#include "libipt.h"

/* Tracing is on at 0x1000. */
#define START PSB "7d 00 10 00 00 00 00 " PSBEND

static struct ptb_trace_config config_for(const char *hex)
{
	static struct bytes trace;

	trace = from_hex(hex);
	return (struct ptb_trace_config){
		.size = sizeof(struct ptb_trace_config),
		.trace = trace.data,
		.trace_size = trace.size,
	};
}

static struct ptb_query *query_for(const char *hex)
{
	struct ptb_trace_config config = config_for(hex);
	struct ptb_query *query = ptb_query_new(&config, NULL);
	uint64_t ip;

	if (ptb_query_sync_forward(query, &ip, NULL) < 0 || ip != 0x1000)
		abort();
	return query;
}

/* Whether the next event is about a packet of @type, at @ip. */
static bool comes(struct ptb_query *query, enum ptb_packet_type type, uint64_t ip,
		  struct ptb_query_event *event)
{
	return ptb_query_event(query, event, NULL) >= 0 && event->type == PTB_QUERY_PACKET &&
	       event->packet.type == type && event->has_ip == !!ip && event->ip == ip;
}

TEST(a_bad_configuration_is_refused_by_name)
{
	struct ptb_trace_config config = config_for(START);
	struct ptb_error error;

	config.mtc_freq = 16;
	EXPECT_EQ(NULL, ptb_packet_decoder_new(&config, &error));
	EXPECT_STREQ("mtc_freq is 16; the most is 15", error.text);

	config = config_for(START);
	config.size = 0;
	EXPECT_EQ(NULL, ptb_query_new(&config, &error));
	EXPECT_EQ(EINVAL, error.code);
	EXPECT_EQ(NULL, ptb_query_new(NULL, NULL));
}

TEST(a_newer_configuration_is_taken_if_the_rest_is_zero)
{
	struct {
		struct ptb_trace_config known;
		uint64_t later;
	} config = { config_for(START) };
	struct ptb_packet_decoder *decoder;
	struct ptb_error error;

	config.known.size = sizeof(config);
	decoder = ptb_packet_decoder_new(&config.known, &error);
	ASSERT_NE(NULL, decoder);
	EXPECT_EQ(sizeof(config.known), ptb_packet_config(decoder)->size);
	EXPECT_EQ(config.known.trace, ptb_packet_config(decoder)->trace);
	ptb_packet_decoder_free(decoder);

	config.later = 1;
	EXPECT_EQ(NULL, ptb_packet_decoder_new(&config.known, &error));
	EXPECT_EQ(E2BIG, error.code);
}

TEST(errors_name_the_cause_and_the_offset)
{
	struct ptb_trace_config config = config_for(PSB "c9");
	struct ptb_packet_decoder *decoder = ptb_packet_decoder_new(&config, NULL);
	struct ptb_packet packet;
	struct ptb_error error;

	EXPECT_EQ(-ENXIO, ptb_packet_next(decoder, &packet, &error));
	EXPECT_STREQ("the decoder has to be synchronised first", error.text);
	EXPECT_EQ(-ENODATA, ptb_packet_sync_at(decoder, UINT64_MAX, &error));
	EXPECT_EQ(0, ptb_packet_sync_forward(decoder, &error));
	EXPECT_EQ(16, ptb_packet_next(decoder, &packet, &error));
	EXPECT_EQ(-EILSEQ, ptb_packet_next(decoder, &packet, &error));
	EXPECT_STREQ("no known packet begins at offset 0x10", error.text);
	ptb_packet_decoder_free(decoder);
}

TEST(errata_have_the_names_of_libipt)
{
#define SAME_BIT(name) \
	(!memcmp(&(struct pt_errata){ .name = 1 }, &(uint32_t){ ptb_erratum_named(#name) }, 4))
	EXPECT_TRUE(SAME_BIT(bdm70) && SAME_BIT(bdm64) && SAME_BIT(skd007) && SAME_BIT(skd022));
	EXPECT_TRUE(SAME_BIT(skd010) && SAME_BIT(skl014) && SAME_BIT(apl12) && SAME_BIT(apl11));
	EXPECT_TRUE(SAME_BIT(skl168) && SAME_BIT(skz84));
	EXPECT_EQ(0, ptb_erratum_named("bdm"));
}

TEST(processors_have_at_least_the_errata_that_libipt_knows)
{
	for (unsigned int model = 0; model < 256; model++) {
		struct pt_cpu cpu = { pcv_intel, 6, model };
		struct pt_errata errata;
		uint32_t theirs;

		pt_cpu_errata(&errata, &cpu);
		memcpy(&theirs, &errata, sizeof(theirs));
		/* Releases before 2.3 have this one for models that Intel has since cleared. */
		if (model == 0x8f || model >= 0x97)
			theirs &= ~PTB_ERRATUM_SKL014;
		EXPECT_EQ(theirs, ptb_errata_of_cpu(6, model, 0) & theirs)
		TH_LOG("model %u", model);
	}
	EXPECT_EQ(0, ptb_errata_of_cpu(25, 1, 0));
}

TEST(the_fup_of_an_event_trace_packet_is_no_interrupt)
{
	struct ptb_query *query =
		query_for(START "99 05  3d 02 10  02 13 82 00  3d 04 10  2d 00 20");
	struct ptb_query_event event;
	uint64_t ip;

	ASSERT_TRUE(comes(query, PTB_PACKET_MODE_EXEC, 0x1002, &event));
	EXPECT_TRUE(event.packet.exec.interrupts);
	ASSERT_TRUE(comes(query, PTB_PACKET_CFE, 0x1004, &event));
	EXPECT_EQ(2, (int)event.packet.typed.type);
	EXPECT_EQ(PTB_QUERY_END, ptb_query_indirect(query, &ip, NULL));
	EXPECT_EQ(0x2000, ip);
	ptb_query_free(query);
}

TEST(a_page_fault_under_event_trace_is_still_a_branch)
{
	struct ptb_query *query = query_for(
		START "02 53 00 08 00 00 00 00 00 00 00  02 13 01 0e  3d 02 10  2d 00 20");
	struct ptb_query_event event;

	ASSERT_TRUE(comes(query, PTB_PACKET_EVD, 0, &event));
	EXPECT_EQ(8, event.packet.typed.value);
	ASSERT_TRUE(comes(query, PTB_PACKET_CFE, 0, &event));
	EXPECT_EQ(14, event.packet.typed.value);
	ASSERT_EQ(PTB_QUERY_END, ptb_query_event(query, &event, NULL));
	EXPECT_TRUE(event.type == PTB_QUERY_ASYNC_BRANCH && event.from == 0x1002 &&
		    event.ip == 0x2000);
	ptb_query_free(query);
}

TEST(pebs_items_and_triggers_are_no_branches)
{
	struct ptb_query *query =
		query_for(START "02 63 81  0c 07 00 00 00  02 b3  3d 02 10  d9 40 01 03 00  06");
	struct ptb_query_event event;
	bool taken;

	EXPECT_EQ(-ENOMSG, ptb_query_conditional(query, &taken, NULL));
	ASSERT_TRUE(comes(query, PTB_PACKET_BBP, 0, &event));
	ASSERT_TRUE(comes(query, PTB_PACKET_BIP, 0, &event));
	EXPECT_EQ(7, event.packet.typed.value);
	ASSERT_TRUE(comes(query, PTB_PACKET_BEP, 0x1002, &event));
	ASSERT_TRUE(comes(query, PTB_PACKET_TRIG, 0, &event));
	EXPECT_TRUE(event.packet.trig.has_count && event.packet.trig.count == 3);
	EXPECT_EQ(PTB_QUERY_END, ptb_query_conditional(query, &taken, NULL));
	EXPECT_TRUE(taken);
	ptb_query_free(query);
}

TEST(an_mwait_while_tracing_is_off_takes_no_later_fup)
{
	struct ptb_query *query =
		query_for(START "01  02 c2 07 00 00 00 01 00 00 00  31 03 10  3d 04 10  01");
	struct ptb_query_event event;

	ASSERT_GE(ptb_query_event(query, &event, NULL), 0);
	ASSERT_TRUE(comes(query, PTB_PACKET_MWAIT, 0, &event));
	ASSERT_GE(ptb_query_event(query, &event, NULL), 0);
	ASSERT_EQ(PTB_QUERY_END, ptb_query_event(query, &event, NULL));
	EXPECT_TRUE(event.type == PTB_QUERY_ASYNC_DISABLED && event.from == 0x1004);
	ptb_query_free(query);
}

TEST(every_event_has_its_time)
{
	struct ptb_query *query = query_for(START "19 34 12 00 00 00 00 00  02 12 01 00 00 00");
	struct ptb_query_event event;

	ASSERT_TRUE(comes(query, PTB_PACKET_PTW, 0, &event));
	EXPECT_TRUE(event.has_tsc && event.tsc == 0x1234);
	ptb_query_free(query);
}

TEST(searching_backward_ends_and_gives_the_status)
{
	struct ptb_trace_config config = config_for(START "02 83 " PSB PSBEND PSB PSBEND);
	struct ptb_query *query = ptb_query_new(&config, NULL);
	uint64_t ip;

	EXPECT_EQ(PTB_QUERY_EVENT_PENDING, ptb_query_sync_backward(query, &ip, NULL));
	EXPECT_EQ(0, ptb_query_sync_offset(query));
	EXPECT_EQ(-ENODATA, ptb_query_sync_backward(query, &ip, NULL));
	ptb_query_free(query);
}

/* In quadratic time, this would not end before the harness gives up. */
TEST(searching_backward_over_many_empty_psbs_ends)
{
	const struct bytes empty = from_hex(PSB PSBEND);
	struct ptb_trace_config config = { .size = sizeof(config),
					   .trace_size = 200000 * empty.size };
	u8 *trace = malloc(config.trace_size);
	struct ptb_query *query;
	uint64_t ip;

	for (size_t at = 0; at < config.trace_size; at += empty.size)
		memcpy(trace + at, empty.data, empty.size);
	config.trace = trace;
	query = ptb_query_new(&config, NULL);
	EXPECT_EQ(-ENODATA, ptb_query_sync_backward(query, &ip, NULL));
	ptb_query_free(query);
	free(trace);
}

TEST(events_cannot_pile_up)
{
#define FOUR_MODES "99 01  99 01  99 01  99 01 "
	struct ptb_query *query = query_for(START FOUR_MODES " " FOUR_MODES " " FOUR_MODES
							     " " FOUR_MODES "99 01  2d 00 20");
	struct ptb_query_event event;

	EXPECT_EQ(-EPROTO, ptb_query_event(query, &event, NULL));
	ptb_query_free(query);
}

TEST_HARNESS_MAIN
