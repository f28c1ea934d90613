// SPDX-License-Identifier: GPL-2.0
/* For tests only: decodes a given trace in a tasklet, a budget at a time. */
#include <linux/completion.h>
#include <linux/fs.h>
#include <linux/interrupt.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/uaccess.h>
#include <linux/vmalloc.h>

#include "request.h"

#define CACHE_SIZE SZ_1M
#define BUDGET 200000

struct job {
	struct softirq_request request;
	struct tasklet_struct tasklet;
	struct completion done;
	struct ptb_flow *flow;
	struct ptb_flow_io io;
	void *trace;
	void *code;
	void *chunks;
	long result; /* the size of the chunks so far, or an error */
};

static enum ptb_code_answer read_code(void *owner, u64 address, struct ptb_code *code)
{
	const struct job *job = owner;

	for (int i = 0; i < SOFTIRQ_TEST_MAX_RANGES; i++) {
		const typeof(job->request.ranges[0]) *range = &job->request.ranges[i];
		u64 offset = address - range->address;

		if (offset < range->size &&
		    (u64)range->offset + range->size <= job->request.code_size) {
			code->bytes = job->code + range->offset + offset;
			code->size = range->size - offset;
			return PTB_CODE_FOUND;
		}
	}
	return PTB_CODE_MISSING;
}

static void decode_chunk(struct tasklet_struct *tasklet)
{
	struct job *job = container_of(tasklet, struct job, tasklet);
	u64 branches = ptb_flow_stats(job->flow)->branches;
	struct ptb_chunk *chunk = job->chunks + job->result;
	enum ptb_flow_stop stop;

	if (!in_serving_softirq() || job->request.chunks_size - job->result < PTB_MAX_FRAME) {
		job->result = in_serving_softirq() ? -ENOSPC : -EPROTO;
		complete(&job->done);
		return;
	}

	*chunk = (struct ptb_chunk){
		.frame = { .type = PTB_FRAME_CHUNK, .time = ptb_flow_time(job->flow) },
		.address = ptb_flow_position(job->flow),
	};
	job->io.out = chunk->records;
	job->io.out_end = (void *)chunk + PTB_MAX_FRAME;
	job->io.chunk_time = chunk->frame.time;
	job->io.budget = BUDGET;
	stop = ptb_flow_run(job->flow, &job->io);
	chunk->frame.size = (void *)job->io.out - (void *)chunk;
	chunk->branches = ptb_flow_stats(job->flow)->branches - branches;
	job->result += chunk->frame.size;

	if (stop == PTB_FLOW_DONE)
		complete(&job->done);
	else
		tasklet_schedule(tasklet);
}

static long run_job(struct job *job, void *cache)
{
	struct softirq_request *request = &job->request;

	if (!cache || !job->trace || !job->code || !job->chunks)
		return -ENOMEM;
	if (request->segment.nr_filters > PTB_MAX_RANGES ||
	    request->config.timing.mtc_freq > PTB_MTC_FREQ_MAX)
		return -EINVAL;
	if (copy_from_user(job->trace, u64_to_user_ptr(request->trace), request->trace_size) ||
	    copy_from_user(job->code, u64_to_user_ptr(request->code), request->code_size))
		return -EFAULT;

	request->config.read_code = read_code;
	request->config.owner = job;
	job->flow = ptb_flow_init(cache, CACHE_SIZE, &request->config);
	ptb_flow_begin(job->flow, &request->segment);
	job->io.in = job->trace;
	job->io.in_end = job->trace + request->trace_size;
	job->io.last = true;

	init_completion(&job->done);
	tasklet_setup(&job->tasklet, decode_chunk);
	tasklet_schedule(&job->tasklet);
	wait_for_completion(&job->done);
	tasklet_kill(&job->tasklet);

	if (job->result > 0 &&
	    copy_to_user(u64_to_user_ptr(request->chunks), job->chunks, job->result))
		return -EFAULT;
	return job->result;
}

static long test_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	struct job *job;
	void *cache;
	long ret;

	if (command != SOFTIRQ_TEST_DECODE)
		return -ENOTTY;
	job = kzalloc(sizeof(*job), GFP_KERNEL);
	if (!job)
		return -ENOMEM;
	if (copy_from_user(&job->request, (void __user *)argument, sizeof(job->request))) {
		kfree(job);
		return -EFAULT;
	}

	cache = vzalloc(CACHE_SIZE);
	job->trace = vmalloc(job->request.trace_size + 1UL);
	job->code = vmalloc(job->request.code_size + 1UL);
	job->chunks = vmalloc(job->request.chunks_size + 1UL);
	ret = run_job(job, cache);

	vfree(job->chunks);
	vfree(job->code);
	vfree(job->trace);
	vfree(cache);
	kfree(job);
	return ret;
}

static const struct file_operations test_operations = {
	.owner = THIS_MODULE,
	.unlocked_ioctl = test_ioctl,
};

static struct miscdevice test_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = SOFTIRQ_TEST_NAME,
	.fops = &test_operations,
	.mode = 0600,
};
module_misc_device(test_device);

MODULE_DESCRIPTION("Runs the ptrace_branches decoder on a given trace, for tests");
MODULE_LICENSE("GPL");
