// SPDX-License-Identifier: GPL-2.0
/* A stand-in for the intel_pt device, ONLY FOR THE THROW-AWAY GUEST of these tests.
 *
 * What a traced thread writes to /dev/stand_in_pt enters its AUX ring, with the present time in a
 * leading PSB and TSC. Everything above the device is the real perf core. As the real driver does,
 * this one publishes the ring's head only when the event stops, and in a full trace also at the
 * watermark and when the ring is full.
 */
#include <asm/msr.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/perf_event.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#define WRITE_LIMIT 65536
#define TSC_AT 17 /* after a PSB, and the first byte of a TSC packet */
#define VALID_CONFIG 0x0f7bfe23ULL
#define MTC_PERIODS 0x249
#define CYCLE_THRESHOLDS 0x3fff
#define PSB_PERIODS 0x3f
#define ADDRESS_RANGES 2

struct ring {
	void **pages;
	u64 size, position, unpublished;
	bool overwrites;
};

static DEFINE_PER_CPU(struct perf_output_handle, handles);
static struct pmu device;

struct text_file {
	struct device_attribute attribute;
	const char *text;
};

static ssize_t show_text(struct device *owner, struct device_attribute *attribute, char *out)
{
	return sysfs_emit(out, "%s\n", container_of(attribute, struct text_file, attribute)->text);
}

#define TEXT_FILE(name, text) \
	(&((struct text_file){ __ATTR(name, 0444, show_text, NULL), text }).attribute.attr)

static struct attribute *formats[] = {
	TEXT_FILE(pt, "config:0"),
	TEXT_FILE(cyc, "config:1"),
	TEXT_FILE(mtc, "config:9"),
	TEXT_FILE(tsc, "config:10"),
	TEXT_FILE(noretcomp, "config:11"),
	TEXT_FILE(branch, "config:13"),
	TEXT_FILE(mtc_period, "config:14-17"),
	TEXT_FILE(cyc_thresh, "config:19-22"),
	TEXT_FILE(psb_period, "config:24-27"),
	NULL,
};

/* Those of Skylake, and PTWRITE. */
static struct attribute *capabilities[] = {
	TEXT_FILE(psb_cyc, "1"),
	TEXT_FILE(ip_filtering, "1"),
	TEXT_FILE(mtc, "1"),
	TEXT_FILE(ptwrite, "1"),
	TEXT_FILE(power_event_trace, "0"),
	TEXT_FILE(topa_multiple_entries, "1"),
	TEXT_FILE(num_address_ranges, "2"),
	TEXT_FILE(mtc_periods, "249"),
	TEXT_FILE(cycle_thresholds, "3fff"),
	TEXT_FILE(psb_periods, "3f"),
	NULL,
};

static struct attribute *clocks[] = {
	TEXT_FILE(max_nonturbo_ratio, "30"),
	TEXT_FILE(tsc_art_ratio, "250:2"),
	NULL,
};

static const struct attribute_group *groups[] = {
	&(struct attribute_group){ .name = "format", .attrs = formats },
	&(struct attribute_group){ .name = "caps", .attrs = capabilities },
	&(struct attribute_group){ .attrs = clocks },
	NULL,
};

static int check_event(struct perf_event *event)
{
	u64 config = event->attr.config;
	unsigned mtc_period = config >> 14 & 15;

	if (event->attr.type != device.type)
		return -ENOENT;
	if (config & ~VALID_CONFIG || !(CYCLE_THRESHOLDS >> (config >> 19 & 15) & 1) ||
	    !(PSB_PERIODS >> (config >> 24 & 15) & 1) ||
	    ((config & BIT(9) || mtc_period) && !(MTC_PERIODS >> mtc_period & 1)) ||
	    (config & BIT(5) && !(config & BIT(12))) || (config & BIT(13) && !(config & BIT(0))))
		return -EINVAL;
	return 0;
}

static void *create_ring(struct perf_event *event, void **pages, int count, bool overwrites)
{
	struct ring *ring = kzalloc(sizeof(*ring), GFP_KERNEL);

	if (ring)
		*ring = (struct ring){ pages, (u64)count << PAGE_SHIFT, .overwrites = overwrites };
	return ring;
}

static void destroy_ring(void *ring)
{
	kfree(ring);
}

static bool begin_output(struct perf_output_handle *handle, struct perf_event *event)
{
	struct ring *ring = perf_aux_output_begin(handle, event);

	event->hw.state = ring ? 0 : PERF_HES_STOPPED;
	if (ring) {
		ring->position = handle->head & (ring->size - 1);
		ring->unpublished = 0;
	}
	return ring;
}

static void publish(struct perf_output_handle *handle)
{
	struct ring *ring = perf_get_aux(handle);

	wmb();
	if (ring->overwrites)
		handle->head = ring->position;
	perf_aux_output_end(handle, ring->overwrites ? ring->size : ring->unpublished);
}

/* Interrupts are off. */
static void emit(struct perf_output_handle *handle, const u8 *bytes, size_t size)
{
	while (size--) {
		struct perf_event *event = handle->event;
		struct ring *ring = perf_get_aux(handle);
		bool is_full;

		if (!ring)
			return;
		((u8 *)ring->pages[ring->position >> PAGE_SHIFT])[offset_in_page(ring->position)] =
			*bytes++;
		ring->position = (ring->position + 1) & (ring->size - 1);
		ring->unpublished++;
		is_full = ring->unpublished >= handle->size;
		if (ring->overwrites ||
		    (!is_full && handle->head + ring->unpublished < handle->wakeup))
			continue;
		if (is_full)
			perf_aux_output_flag(handle, PERF_AUX_FLAG_TRUNCATED);
		publish(handle);
		begin_output(handle, event);
		if (is_full)
			return;
	}
}

static void start_event(struct perf_event *event, int flags)
{
	if (begin_output(this_cpu_ptr(&handles), event))
		event->attach_state |= PERF_ATTACH_ITRACE; /* its helper is not exported */
}

static void stop_event(struct perf_event *event, int flags)
{
	struct perf_output_handle *handle = this_cpu_ptr(&handles);

	event->hw.state = PERF_HES_STOPPED;
	if (handle->event == event)
		publish(handle);
}

static int add_event(struct perf_event *event, int flags)
{
	if (this_cpu_ptr(&handles)->event)
		return -EBUSY;
	event->hw.state = PERF_HES_STOPPED;
	if (!(flags & PERF_EF_START))
		return 0;
	start_event(event, 0);
	return event->hw.state ? -EINVAL : 0;
}

static void do_nothing(struct perf_event *event)
{
}

static int check_filters(struct list_head *filters)
{
	struct perf_addr_filter *filter;
	int count = 0;

	list_for_each_entry(filter, filters, entry)
	{
		if (!filter->size || filter->action == PERF_ADDR_FILTER_ACTION_START ||
		    ++count > ADDRESS_RANGES)
			return -EOPNOTSUPP;
	}
	return 0;
}

static ssize_t write_trace(struct file *file, const char __user *from, size_t size, loff_t *offset)
{
	unsigned long interrupts;
	u8 *bytes;

	size = min_t(size_t, size, WRITE_LIMIT);
	bytes = memdup_user(from, size);
	if (IS_ERR(bytes))
		return PTR_ERR(bytes);
	local_irq_save(interrupts);
	if (size >= TSC_AT + 7 && bytes[0] == 0x02 && bytes[1] == 0x82 && bytes[TSC_AT - 1] == 0x19)
		memcpy(bytes + TSC_AT, &(u64){ rdtsc() }, 7);
	emit(this_cpu_ptr(&handles), bytes, size);
	local_irq_restore(interrupts);
	kfree(bytes);
	return size;
}

static const struct file_operations operations = { .owner = THIS_MODULE, .write = write_trace };
static struct miscdevice node = {
	.minor = MISC_DYNAMIC_MINOR, .name = "stand_in_pt", .fops = &operations, .mode = 0666
};

static int __init load(void)
{
	device = (struct pmu){
		.module = THIS_MODULE,
		.attr_groups = groups,
		.task_ctx_nr = perf_sw_context,
		.capabilities = PERF_PMU_CAP_EXCLUSIVE | PERF_PMU_CAP_ITRACE,
		.event_init = check_event,
		.add = add_event,
		.del = stop_event,
		.start = start_event,
		.stop = stop_event,
		.read = do_nothing,
		.setup_aux = create_ring,
		.free_aux = destroy_ring,
		.nr_addr_filters = ADDRESS_RANGES,
		.addr_filters_validate = check_filters,
		.addr_filters_sync = do_nothing,
	};
	return perf_pmu_register(&device, "intel_pt", -1) ?: misc_register(&node);
}

module_init(load);
MODULE_LICENSE("GPL");
MODULE_DESCRIPTION("A stand-in intel_pt device for tests");
