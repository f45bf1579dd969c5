// SPDX-License-Identifier: GPL-2.0
/* A stand-in for the intel_pt device, ONLY FOR THE THROW-AWAY GUEST of these tests.
 *
 * The packets that a traced thread writes to /dev/stand_in_pt enter its AUX ring, dated by a TSC
 * packet. Everything above the device is the real perf core. The device has the habits of the real
 * driver and CPU that make a recorder's life hard:
 *
 * - The ring's head is published only when the event stops, and in a full trace at the watermark.
 * - A full trace stops at the edge of an output region, up to a quarter of the ring short of full.
 * - A PSB comes when an event first starts, and then once in `psb_period`. A restart gives only TSC
 *   and TMA.
 * - Address filters apply. Reading the device lists the ranges that the calling thread has.
 * - The module's parameters add timing packets between writes, and the limits of Broadwell.
 */
#include <asm/msr.h>
#include <linux/hw_breakpoint.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/perf_event.h>
#include <linux/sched/task_stack.h>
#include <linux/slab.h>
#include <linux/uaccess.h>
#include <linux/version.h>

#define WRITE_LIMIT 65536
#define PSB_SIZE 16
#define VALID_CONFIG 0x0f7bfe23ULL
#define CONFIG_BIT_CYC BIT(1)
#define CONFIG_BIT_MTC BIT(9)
#define MTC_PERIODS 0x249
#define CYCLE_THRESHOLDS 0x3fff
#define PSB_PERIODS 0x3f
#define ADDRESS_RANGES 2
#define TSC_PER_CTC 125 /* tsc_art_ratio */
#define NOMINAL_RATIO 30
#define CONTIGUOUS_PAGES 1024

static bool timing, in_vmx, one_region;
module_param(timing, bool, 0644);
MODULE_PARM_DESC(timing, "MTC and CYC packets go on between writes, at the real rate");
module_param(in_vmx, bool, 0644);
MODULE_PARM_DESC(in_vmx, "Nothing is traced, and output is flagged PARTIAL");
module_param(one_region, bool, 0644);
MODULE_PARM_DESC(one_region, "A ring must be one contiguous block, of at most 4 MiB");

struct ring {
	void **pages;
	u64 size, position, unpublished;
	u64 room; /* of a full trace: how much may be written before the output stops */
	bool overwrites;
};

/* The tracing unit of one CPU. */
struct unit {
	struct perf_output_handle handle;
	bool is_tracing;
	u64 bytes_to_psb;
	u64 timed_until; /* the TSC of the last timing packet */
};

static DEFINE_PER_CPU(struct unit, units);
static struct pmu device;

/* ---- sysfs */

struct text_file {
	struct device_attribute attribute;
	const char *text;
};

static ssize_t show_text(struct device *owner, struct device_attribute *attribute, char *out)
{
	return sysfs_emit(out, "%s\n", container_of(attribute, struct text_file, attribute)->text);
}

static ssize_t show_regions(struct device *owner, struct device_attribute *attribute, char *out)
{
	return sysfs_emit(out, "%d\n", !one_region);
}

static struct device_attribute regions = __ATTR(topa_multiple_entries, 0444, show_regions, NULL);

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
	&regions.attr,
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

/* ---- The ring. Interrupts are off from here on. */

static void *create_ring(struct perf_event *event, void **pages, int count, bool overwrites)
{
	struct ring *ring;

	if (one_region && count > CONTIGUOUS_PAGES)
		return NULL;
	ring = kzalloc(sizeof(*ring), GFP_KERNEL);
	if (ring)
		*ring = (struct ring){ pages, (u64)count << PAGE_SHIFT, .overwrites = overwrites };
	return ring;
}

static void destroy_ring(void *ring)
{
	kfree(ring);
}

static void publish(struct unit *unit)
{
	struct ring *ring = perf_get_aux(&unit->handle);

	unit->is_tracing = false;
	wmb();
	if (ring->overwrites)
		unit->handle.head = ring->position;
	perf_aux_output_end(&unit->handle, ring->overwrites ? ring->size : ring->unpublished);
}

static bool begin_output(struct unit *unit, struct perf_event *event)
{
	struct perf_output_handle *handle = &unit->handle;
	struct ring *ring = perf_aux_output_begin(handle, event);
	u64 region;

	if (!ring)
		return false;
	ring->position = handle->head & (ring->size - 1);
	ring->unpublished = 0;
	region = max_t(u64, ring->size / 4, PAGE_SIZE);
	ring->room = round_down(handle->head + handle->size + 1, region) - handle->head;
	if (ring->overwrites || (s64)ring->room > 0)
		return true;
	perf_aux_output_flag(handle, PERF_AUX_FLAG_TRUNCATED);
	publish(unit);
	return false;
}

static void emit(struct unit *unit, const u8 *bytes, size_t size)
{
	struct ring *ring = perf_get_aux(&unit->handle);

	unit->bytes_to_psb -= min_t(u64, size, unit->bytes_to_psb);
	while (size-- && unit->is_tracing) {
		((u8 *)ring->pages[ring->position >> PAGE_SHIFT])[offset_in_page(ring->position)] =
			*bytes++;
		ring->position = (ring->position + 1) & (ring->size - 1);
		if (++ring->unpublished == ring->room && !ring->overwrites) {
			perf_aux_output_flag(&unit->handle, PERF_AUX_FLAG_TRUNCATED);
			publish(unit);
		}
	}
}

/* ---- Packets */

static u64 config_of(const struct unit *unit)
{
	return unit->is_tracing ? unit->handle.event->attr.config : 0;
}

static void emit_tsc_and_tma(struct unit *unit, u64 tsc)
{
	u64 ctc = tsc / TSC_PER_CTC;
	u8 packets[] = { 0x19, [8] = 0x02, 0x73, ctc, ctc >> 8, 0, tsc % TSC_PER_CTC, 0 };

	memcpy(packets + 1, &tsc, 7);
	emit(unit, packets, config_of(unit) & CONFIG_BIT_MTC ? sizeof(packets) : 8);
	unit->timed_until = tsc;
}

static u64 psb_period(const struct unit *unit)
{
	return 2048 << (config_of(unit) >> 24 & 15);
}

static void emit_psb(struct unit *unit, u64 tsc)
{
	static const u8 cbr_and_end[] = { 0x02, 0x03, NOMINAL_RATIO, 0, 0x02, 0x23 };

	unit->bytes_to_psb = psb_period(unit);
	for (int i = 0; i < PSB_SIZE / 2; i++)
		emit(unit, "\x02\x82", 2);
	emit_tsc_and_tma(unit, tsc);
	emit(unit, cbr_and_end, sizeof(cbr_and_end));
}

static void emit_time(struct unit *unit, u64 tsc)
{
	if (unit->bytes_to_psb)
		emit_tsc_and_tma(unit, tsc);
	else
		emit_psb(unit, tsc);
}

static void emit_cyc(struct unit *unit, u64 cycles)
{
	u8 packet[10] = { cycles << 3 | 3 };
	size_t size = 1;

	for (cycles >>= 5; cycles; cycles >>= 7) {
		packet[size - 1] |= size == 1 ? 4 : 1;
		packet[size++] = cycles << 1;
	}
	emit(unit, packet, size);
}

/* Writes the timing packets that are due. Nobody could have seen them earlier, since the head was
 * not published. Those that would only be overwritten are left out. */
static void catch_up(struct unit *unit, u64 now)
{
	u64 config = config_of(unit);
	unsigned period = config >> 14 & 15;
	u64 step = (u64)TSC_PER_CTC << period, most;

	if (!timing || !(config & CONFIG_BIT_MTC))
		return;
	most = ((struct ring *)perf_get_aux(&unit->handle))->size / 2 * step;
	if (now - unit->timed_until > most)
		emit_psb(unit, now - most);
	for (u64 tick = unit->timed_until / step + 1; tick * step <= now && unit->is_tracing;
	     tick++) {
		if (config & CONFIG_BIT_CYC)
			emit_cyc(unit, tick * step - unit->timed_until);
		emit(unit, (u8[]){ 0x59, tick }, 2);
		unit->timed_until = tick * step;
		if (!unit->bytes_to_psb)
			emit_psb(unit, unit->timed_until);
	}
}

/* ---- Starting and stopping */

#ifdef PERF_PMU_CAP_AUX_PAUSE
#define IS_PAUSED(event) ((event)->hw.aux_paused)
#else
#define IS_PAUSED(event) false
#define PERF_PMU_CAP_AUX_PAUSE 0
#define PERF_EF_PAUSE 0
#define PERF_EF_RESUME 0
#endif

static void start_tracing(struct unit *unit)
{
	if (!unit->handle.event || IS_PAUSED(unit->handle.event))
		return;
	if (in_vmx) {
		perf_aux_output_flag(&unit->handle, PERF_AUX_FLAG_PARTIAL);
		return;
	}
	unit->is_tracing = true;
	emit_time(unit, rdtsc());
}

static void start_event(struct perf_event *event, int flags)
{
	struct unit *unit = this_cpu_ptr(&units);

	if (!(flags & PERF_EF_RESUME)) {
		event->hw.state = begin_output(unit, event) ? 0 : PERF_HES_STOPPED;
		if (event->hw.state)
			return;
		if (!(event->attach_state & PERF_ATTACH_ITRACE))
			unit->bytes_to_psb = 0;
		event->attach_state |= PERF_ATTACH_ITRACE; /* its helper is not exported */
	}
	start_tracing(unit);
}

static void stop_event(struct perf_event *event, int flags)
{
	struct unit *unit = this_cpu_ptr(&units);

	if (unit->handle.event == event) {
		catch_up(unit, rdtsc());
		unit->is_tracing = false;
	}
	if (flags & PERF_EF_PAUSE)
		return;
	event->hw.state = PERF_HES_STOPPED;
	if (unit->handle.event == event)
		publish(unit);
}

static int add_event(struct perf_event *event, int flags)
{
	if (this_cpu_ptr(&units)->handle.event)
		return -EBUSY;
	event->hw.state = PERF_HES_STOPPED;
	if (!(flags & PERF_EF_START))
		return 0;
	start_event(event, 0);
	return event->hw.state ? -EINVAL : 0;
}

/* The real driver's interrupt handler does this. */
static void publish_at_watermark(struct unit *unit)
{
	struct perf_event *event = unit->handle.event;
	struct ring *ring = perf_get_aux(&unit->handle);

	if (!ring || ring->overwrites ||
	    unit->handle.head + ring->unpublished < unit->handle.wakeup)
		return;
	publish(unit);
	start_event(event, 0);
}

/* ---- Address filters */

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

struct address_range {
	unsigned long first, last;
};

/* As the real driver reads what the perf core gives it: a size of 0 reaches to the top. */
static int get_ranges(struct perf_event *event, struct address_range *ranges)
{
	struct perf_addr_filter *filter;
	int count = 0;

	list_for_each_entry(filter, &perf_event_addr_filters(event)->list, entry)
	{
		const struct perf_addr_filter_range *given = &event->addr_filter_ranges[count];

		ranges[count] = (struct address_range){ given->start, 0 };
		if (given->start)
			ranges[count].last =
				given->size ? given->start + given->size - 1 : ULONG_MAX;
		count++;
	}
	return count;
}

static bool passes_filters(struct perf_event *event, unsigned long address)
{
	struct address_range ranges[ADDRESS_RANGES];
	int count = get_ranges(event, ranges);

	for (int i = 0; i < count; i++) {
		if (ranges[i].first <= address && address <= ranges[i].last)
			return true;
	}
	return !count;
}

/* ---- What the traced thread does */

/* Packets that begin with a PSB and a TSC are a whole trace, which only gets the present time. */
static void trace_packets(u8 *bytes, size_t size, unsigned long address)
{
	struct unit *unit = this_cpu_ptr(&units);
	u64 now = rdtsc();

	catch_up(unit, now);
	if (!unit->is_tracing || !passes_filters(unit->handle.event, address))
		return;
	if (size >= PSB_SIZE + 8 && !memcmp(bytes, "\x02\x82", 2) && bytes[PSB_SIZE] == 0x19) {
		memcpy(bytes + PSB_SIZE + 1, &now, 7);
		emit(unit, bytes, size);
		unit->bytes_to_psb = psb_period(unit);
	} else {
		emit_time(unit, now);
		emit(unit, bytes, size);
	}
	publish_at_watermark(unit);
}

/* Filters judge the packets by the file position, if there is one, else by the caller's address. */
static ssize_t write_trace(struct file *file, const char __user *from, size_t size, loff_t *offset)
{
	unsigned long interrupts;
	u8 *bytes;

	size = min_t(size_t, size, WRITE_LIMIT);
	bytes = memdup_user(from, size);
	if (IS_ERR(bytes))
		return PTR_ERR(bytes);
	local_irq_save(interrupts);
	trace_packets(bytes, size, *offset ?: task_pt_regs(current)->ip);
	local_irq_restore(interrupts);
	kfree(bytes);
	return size;
}

static ssize_t read_ranges(struct file *file, char __user *to, size_t size, loff_t *offset)
{
	struct address_range ranges[ADDRESS_RANGES];
	struct perf_event *event;
	unsigned long interrupts;
	int count, length = 0;
	char text[80];

	local_irq_save(interrupts);
	event = this_cpu_ptr(&units)->handle.event;
	count = event ? get_ranges(event, ranges) : 0;
	local_irq_restore(interrupts);
	for (int i = 0; i < count; i++)
		length += sprintf(text + length, "%lx-%lx\n", ranges[i].first, ranges[i].last);
	return simple_read_from_buffer(to, size, offset, text, length);
}

static void trace_call(struct perf_event *event, struct perf_sample_data *data,
		       struct pt_regs *regs)
{
	u8 tip[9] = { 0xcd };

	memcpy(tip + 1, &regs->ip, 8);
	trace_packets(tip, sizeof(tip), regs->ip);
	timing = false; /* the emulator is so slow that they would push the call out of the ring */
}

/* Up to three addresses, each of which gives a TIP packet when it is reached. */
static int watch_calls(const char *addresses, const struct kernel_param *parameter)
{
	static struct perf_event *__percpu *watches[3];
	unsigned long at[3];
	int count = sscanf(addresses, "%lx %lx %lx", &at[0], &at[1], &at[2]);

	for (int i = 0; i < ARRAY_SIZE(watches); i++) {
		struct perf_event_attr attributes;

		if (!IS_ERR_OR_NULL(watches[i]))
			unregister_wide_hw_breakpoint(watches[i]);
		watches[i] = NULL;
		if (i >= count)
			continue;
		hw_breakpoint_init(&attributes);
		attributes.bp_type = HW_BREAKPOINT_X;
		attributes.bp_addr = at[i];
		attributes.bp_len = sizeof(long);
		watches[i] = register_wide_hw_breakpoint(&attributes, trace_call, NULL);
	}
	return 0;
}

module_param_call(calls, watch_calls, NULL, NULL, 0200);

static unsigned long thunk;
module_param(thunk, ulong, 0444);

/* Makes a page as the mitigation of Indirect Target Selection does, which QEMU's CPU cannot have.
 * The kernel's allocator is not exported, so its address is given. */
static int make_thunk(const char *allocator, const struct kernel_param *parameter)
{
	unsigned long address = simple_strtoul(allocator, NULL, 16);
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 10, 0)
	u8 *(*allocate)(int, size_t) = (void *)address;
#define ALLOCATE_PAGE() allocate(0, PAGE_SIZE)
#else
	u8 *(*allocate)(size_t) = (void *)address;
#define ALLOCATE_PAGE() allocate(PAGE_SIZE)
#endif
	u8 *page = NULL;

	/* Far from any function, after which the recorder saves some memory anyway. */
	for (int i = 0; i < 64; i++)
		page = ALLOCATE_PAGE();
	if (!page)
		return -ENOMEM;
	memset(page, 0xcc, PAGE_SIZE);
	memcpy(page + 32, "\xff\xe0", 2); /* jmp *%rax */
	thunk = (unsigned long)page + 32;
	return 0;
}

module_param_call(thunk_allocator, make_thunk, NULL, NULL, 0200);

static const struct file_operations operations = { .owner = THIS_MODULE,
						   .write = write_trace,
						   .read = read_ranges };
static struct miscdevice node = {
	.minor = MISC_DYNAMIC_MINOR, .name = "stand_in_pt", .fops = &operations, .mode = 0666
};

static int __init load(void)
{
	device = (struct pmu){
		.module = THIS_MODULE,
		.attr_groups = groups,
		.task_ctx_nr = perf_sw_context,
		.capabilities =
			PERF_PMU_CAP_EXCLUSIVE | PERF_PMU_CAP_ITRACE | PERF_PMU_CAP_AUX_PAUSE,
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
