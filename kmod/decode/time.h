/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * An estimate of the TSC from the timing packets.  A TSC packet sets it, and
 * the TMA after that ties it to the crystal clock (CTC).  Each MTC then moves
 * it on by whole periods of that clock, and CYCs fill the time in between, at
 * a rate that has to be calibrated since it follows the core's frequency.
 *
 * The estimate steps back when CYCs have run ahead of the next MTC or TSC.
 */
#ifndef PTB_DECODE_TIME_H
#define PTB_DECODE_TIME_H

#include "packet.h"

#define PTB_MTC_FREQ_MAX 15
#define PTB_CYCLE_RATE_SHIFT 8

/* Zero stands for unknown, except in @mtc_freq. */
struct ptb_time_params {
	u32 cpuid_15_eax; /* the TSC runs ebx / eax times as fast as the crystal clock */
	u32 cpuid_15_ebx;
	u8 mtc_freq; /* IA32_RTIT_CTL.MTCFreq: an MTC every 2^mtc_freq crystal ticks */
	u8 nom_freq; /* MSR_PLATFORM_INFO[15:8]: the TSC's ratio to the bus clock */
};

/* Why a packet could not be used.  None of these keeps later packets from being used. */
enum ptb_time_status {
	PTB_TIME_OK,
	PTB_TIME_NO_RATIO,   /* an MTC, but cpuid_15_* are unknown */
	PTB_TIME_BAD_PACKET, /* a CBR of 0 */
	PTB_TIME_STRAY_TMA,  /* a TMA without a TSC of its own */
};

/* Finds the cycle rate by counting cycles between MTCs or, without those, between PSBs. */
struct ptb_calibration {
	u64 rate; /* TSC ticks a core cycle, << PTB_CYCLE_RATE_SHIFT */
	u64 tsc;  /* the last TSC packet, or 0 */
	u64 cycles_since_tsc;
	u64 cycles_since_mtc;
	u32 ctc; /* the last MTC that started a count */
	bool have_rate;
	bool have_mtc;
	bool after_psb; /* under SKL168: no MTC since the last PSB */
};

/* Holds no pointers, so it may be copied.  Users read the first group of members. */
struct ptb_time {
	u64 tsc;      /* the estimate; counts from 0 until have_tsc */
	u32 lost_cyc; /* CYCs since the last MTC or TSC that came before any rate was known */
	u8 cbr;	      /* the last core-to-bus ratio, or 0 */
	bool have_tsc;

	bool have_tma; /* since the last TSC */
	bool have_mtc; /* @ctc has all the bits of an MTC */
	bool steady;   /* nothing but MTCs since an MTC that was used: see ptb_time_mtc() */
	bool skl168;
	bool whole_period; /* @mtc_period has not been rounded */
	u32 ctc;	   /* the crystal clock at @base */
	u32 ctc_at_cyc;	   /* and when cycles were last accounted for */
	u64 base;	   /* the TSC at the last MTC or TSC */
	u64 fine;	   /* what CYCs have added since */
	u64 mtc_period;	   /* in TSC ticks */
	struct ptb_calibration calibration;
	struct ptb_time_params params;
};

/* @params->mtc_freq is at most PTB_MTC_FREQ_MAX. */
void ptb_time_init(struct ptb_time *time, const struct ptb_time_params *params, u32 errata);

/*
 * Takes any packet, and needs to see TSC, TMA, MTC, CYC, CBR, PSB and OVF.
 * @in_psb says that it lies between a PSB and its PSBEND.
 */
enum ptb_time_status ptb_time_update(struct ptb_time *time, const struct ptb_pkt *pkt, bool in_psb);

/* The two halves of ptb_time_update(), in its order. */
enum ptb_time_status ptb_time_calibrate(struct ptb_time *time, const struct ptb_pkt *pkt,
					bool in_psb);
enum ptb_time_status ptb_time_advance(struct ptb_time *time, const struct ptb_pkt *pkt);

/* Starts calibrating afresh, as after an OVF that may have hidden a CBR. */
static inline void ptb_time_forget_rate(struct ptb_time *time)
{
	time->calibration = (struct ptb_calibration){};
	time->steady = false;
}

void ptb_time_mtc_slow(struct ptb_time *time, u8 payload);

/* All of a steady estimate that an MTC changes, so that a loop can keep it in registers. */
struct ptb_mtc_clock {
	u64 tsc;
	u8 payload; /* of the last MTC */
};

static __always_inline struct ptb_mtc_clock ptb_time_mtc_clock(const struct ptb_time *time)
{
	return (struct ptb_mtc_clock){ time->base, time->ctc >> time->params.mtc_freq };
}

static __always_inline void ptb_time_set_mtc_clock(struct ptb_time *time,
						   struct ptb_mtc_clock clock)
{
	time->base = clock.tsc;
	time->tsc = clock.tsc;
	time->ctc = (u32)clock.payload << time->params.mtc_freq;
}

/* It seldom has to divide. */
static __always_inline void ptb_mtc_clock_advance(struct ptb_mtc_clock *clock,
						  const struct ptb_time *time, u8 payload)
{
	const struct ptb_time_params *params = &time->params;
	u8 periods = payload - clock->payload;

	if (likely(time->whole_period) || periods == 1)
		clock->tsc += periods * time->mtc_period;
	else
		clock->tsc += ((u64)periods << params->mtc_freq) * params->cpuid_15_ebx /
			      params->cpuid_15_eax;
	clock->payload = payload;
}

/* ptb_time_update() for an MTC, if @time->steady. */
static __always_inline void ptb_time_steady_mtc(struct ptb_time *time, u8 payload)
{
	struct ptb_mtc_clock clock = ptb_time_mtc_clock(time);

	ptb_mtc_clock_advance(&clock, time, payload);
	ptb_time_set_mtc_clock(time, clock);
}

/* ptb_time_update() for an MTC. */
static __always_inline void ptb_time_mtc(struct ptb_time *time, u8 payload)
{
	if (likely(time->steady))
		ptb_time_steady_mtc(time, payload);
	else
		ptb_time_mtc_slow(time, payload);
}

#endif
