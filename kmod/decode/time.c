// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Timing packets to TSC.  The rounding is that of Intel's tools, so that times compare equal. */
#include "time.h"
#include "errata.h"

#define MTC_BITS 8
#define TMA_CTC_BITS 16
#define TSC_BITS 56

/* SKL168 drops one wrap of a 12-bit cycle counter.  A little less allows for jitter. */
#define SKL168_DROPPED_CYCLES 0xf00
/* From here on, an MTC period is so long that such a loss does not show. */
#define SKL168_MTC_FREQ_LIMIT 10

static u32 ctc_mask(const struct ptb_time *time)
{
	return BIT(time->params.mtc_freq + MTC_BITS) - 1;
}

/* More than one wrap of the MTC's bits cannot be seen; the next TSC makes up for it. */
static u32 ctc_distance(const struct ptb_time *time, u32 from, u32 to)
{
	return (to - from) & ctc_mask(time);
}

static bool have_ratio(const struct ptb_time *time)
{
	return time->params.cpuid_15_eax && time->params.cpuid_15_ebx;
}

static u64 ctc_to_tsc(const struct ptb_time *time, u32 ticks)
{
	return (u64)ticks * time->params.cpuid_15_ebx / time->params.cpuid_15_eax;
}

void ptb_time_init(struct ptb_time *time, const struct ptb_time_params *params, u32 errata)
{
	*time = (struct ptb_time){ .params = *params, .skl168 = errata & PTB_ERRATUM_SKL168 };
	if (!have_ratio(time))
		return;
	time->mtc_period = ctc_to_tsc(time, BIT(params->mtc_freq));
	time->whole_period =
		!(BIT_ULL(params->mtc_freq) * params->cpuid_15_ebx % params->cpuid_15_eax);
}

/* @tsc_ticks take as long as @cycles. */
static void set_rate(struct ptb_calibration *cal, u64 tsc_ticks, u64 cycles)
{
	cal->rate = (tsc_ticks << PTB_CYCLE_RATE_SHIFT) / cycles;
	cal->have_rate = true;
}

/* A TSC outside PSB+ may follow a sleep, in which no cycles were counted. */
static void calibrate_tsc(struct ptb_calibration *cal, u64 tsc, bool in_psb)
{
	if (in_psb && cal->tsc && cal->cycles_since_tsc && !cal->have_mtc)
		set_rate(cal, (tsc - cal->tsc) & GENMASK_ULL(TSC_BITS - 1, 0),
			 cal->cycles_since_tsc);
	cal->tsc = tsc;
	cal->cycles_since_tsc = 0;
}

static enum ptb_time_status calibrate_cbr(struct ptb_time *time, u8 cbr, bool in_psb)
{
	/* Outside PSB+ the frequency has changed, and what was counted is of no use. */
	if (!in_psb)
		ptb_time_forget_rate(time);
	if (!time->params.nom_freq)
		return PTB_TIME_OK;
	if (!cbr)
		return PTB_TIME_BAD_PACKET;
	set_rate(&time->calibration, time->params.nom_freq, cbr);
	return PTB_TIME_OK;
}

/* Whether a CYC seems to be missing from the @cycles counted in @ticks of the crystal clock. */
static bool skl168_struck(const struct ptb_time *time, u32 ticks, u64 cycles)
{
	const struct ptb_calibration *cal = &time->calibration;
	u64 with_dropped = cal->rate * (cycles + SKL168_DROPPED_CYCLES) >> PTB_CYCLE_RATE_SHIFT;

	if (ticks > BIT(time->params.mtc_freq))
		return true;
	return time->params.mtc_freq < SKL168_MTC_FREQ_LIMIT && cal->have_rate &&
	       with_dropped < ctc_to_tsc(time, ticks);
}

static enum ptb_time_status calibrate_mtc(struct ptb_time *time, u32 ctc)
{
	struct ptb_calibration *cal = &time->calibration;
	u32 ticks = ctc_distance(time, cal->ctc, ctc);
	u64 cycles = cal->cycles_since_mtc;
	bool suspect = cal->after_psb;

	cal->after_psb = false;
	/* Cycles that are reported later are spread over all the periods since. */
	if (cal->have_mtc && !cycles)
		return PTB_TIME_OK;

	cal->ctc = ctc;
	cal->cycles_since_mtc = 0;
	if (!cal->have_mtc) {
		cal->have_mtc = true;
		return PTB_TIME_OK;
	}

	if (!have_ratio(time))
		return PTB_TIME_NO_RATIO;
	if (!suspect || !skl168_struck(time, ticks, cycles))
		set_rate(cal, ctc_to_tsc(time, ticks), cycles);
	return PTB_TIME_OK;
}

enum ptb_time_status ptb_time_calibrate(struct ptb_time *time, const struct ptb_pkt *pkt,
					bool in_psb)
{
	struct ptb_calibration *cal = &time->calibration;

	switch (pkt->type) {
	case PTB_PKT_CYC:
		cal->cycles_since_mtc += pkt->value;
		cal->cycles_since_tsc += pkt->value;
		break;
	case PTB_PKT_MTC:
		return calibrate_mtc(time, pkt->value << time->params.mtc_freq);
	case PTB_PKT_TSC:
		calibrate_tsc(cal, pkt->value, in_psb);
		break;
	case PTB_PKT_CBR:
		return calibrate_cbr(time, pkt->value, in_psb);
	case PTB_PKT_PSB:
		cal->after_psb = time->skl168;
		break;
	case PTB_PKT_OVF:
		/* The counts have a hole now, but the rate still holds. */
		cal->tsc = 0;
		cal->cycles_since_tsc = 0;
		cal->cycles_since_mtc = 0;
		cal->have_mtc = false;
		break;
	}
	return PTB_TIME_OK;
}

static void advance_tsc(struct ptb_time *time, u64 tsc)
{
	time->tsc = tsc;
	time->base = tsc;
	time->fine = 0;
	time->ctc = 0;
	time->lost_cyc = 0;
	time->have_tsc = true;
	time->have_tma = false;
	time->have_mtc = false;
}

/* The crystal clock turned to @ctc, @fast_counter TSC ticks before the last TSC packet. */
static enum ptb_time_status advance_tma(struct ptb_time *time, u32 ctc, u16 fast_counter)
{
	if (!time->have_tsc || time->have_tma)
		return PTB_TIME_STRAY_TMA;

	time->base -= fast_counter;
	time->fine += fast_counter;
	time->ctc = ctc & ctc_mask(time);
	time->ctc_at_cyc = time->ctc;
	time->have_tma = true;
	time->have_mtc = time->params.mtc_freq + MTC_BITS <= TMA_CTC_BITS;
	return PTB_TIME_OK;
}

static enum ptb_time_status advance_mtc(struct ptb_time *time, u32 ctc)
{
	bool had_mtc = time->have_mtc;
	u32 ticks;

	/* Between a TSC and its TMA, there is nothing to measure from. */
	if (time->have_tsc && !time->have_tma)
		return PTB_TIME_OK;

	ticks = ctc_distance(time, time->ctc, ctc);
	if (time->fine || time->lost_cyc || !had_mtc)
		time->ctc_at_cyc = ctc;
	time->ctc = ctc;
	time->fine = 0;
	time->lost_cyc = 0;
	time->have_mtc = true;

	if (!had_mtc) {
		if (!time->have_tma)
			return PTB_TIME_OK;
		/* The TMA lacked the MTC's high bits: take the shortest distance that fits. */
		ticks &= BIT(TMA_CTC_BITS) - 1;
	}
	if (!have_ratio(time))
		return PTB_TIME_NO_RATIO;

	time->base += ctc_to_tsc(time, ticks);
	time->tsc = time->base;
	return PTB_TIME_OK;
}

static enum ptb_time_status advance_cyc(struct ptb_time *time, u64 cycles)
{
	u64 rate = time->calibration.rate;

	if (!rate) {
		time->lost_cyc++;
		return PTB_TIME_OK;
	}

	/* MTCs have accounted for the cycles that fell into earlier periods. */
	if (!time->fine && time->ctc != time->ctc_at_cyc) {
		u64 earlier;

		if (!have_ratio(time))
			return PTB_TIME_NO_RATIO;
		earlier = ctc_to_tsc(time, ctc_distance(time, time->ctc_at_cyc, time->ctc));
		earlier = (earlier << PTB_CYCLE_RATE_SHIFT) / rate;
		cycles = cycles > earlier ? cycles - earlier : 0;
	}

	time->fine += cycles * rate >> PTB_CYCLE_RATE_SHIFT;
	time->tsc = time->base + time->fine;
	return PTB_TIME_OK;
}

enum ptb_time_status ptb_time_advance(struct ptb_time *time, const struct ptb_pkt *pkt)
{
	time->steady = false;

	switch (pkt->type) {
	case PTB_PKT_CYC:
		return advance_cyc(time, pkt->value);
	case PTB_PKT_MTC:
		return advance_mtc(time, pkt->value << time->params.mtc_freq);
	case PTB_PKT_TSC:
		advance_tsc(time, pkt->value);
		break;
	case PTB_PKT_TMA:
		return advance_tma(time, pkt->value, pkt->extra);
	case PTB_PKT_CBR:
		if (!pkt->value)
			return PTB_TIME_BAD_PACKET;
		time->cbr = pkt->value;
		break;
	}
	return PTB_TIME_OK;
}

enum ptb_time_status ptb_time_update(struct ptb_time *time, const struct ptb_pkt *pkt, bool in_psb)
{
	enum ptb_time_status calibrated = ptb_time_calibrate(time, pkt, in_psb);
	enum ptb_time_status advanced = ptb_time_advance(time, pkt);

	return advanced != PTB_TIME_OK ? advanced : calibrated;
}

void ptb_time_mtc_slow(struct ptb_time *time, u8 payload)
{
	struct ptb_pkt pkt = { .type = PTB_PKT_MTC, .value = payload };

	/* Once an MTC has been used, all that another changes is the clock. */
	if (ptb_time_update(time, &pkt, false) == PTB_TIME_OK)
		time->steady = time->have_mtc && have_ratio(time);
}
