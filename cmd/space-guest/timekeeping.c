/*
 * A reading of the host's clock is old by the time that it is used, and on a busy host it may be
 * seconds old. So each measurement gives two bounds for the error of our clock, and only the part
 * of the error that is certain is corrected.
 */
#include "timekeeping.h"

#include <sys/timex.h>
#include <time.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/io.h"
#include "base/text.h"
#include "modules.h"

#define PTP_CLOCKS "/sys/class/ptp"
#define MILLION 1000000
/* The kernel slews by 0.5 ms a second, so it finishes this much before the host's next request. */
#define MAX_SLEW_FORWARD_US 128000
/*
 * This limit is larger, because stepping the clock back upsets programs. It covers a leap second.
 */
#define MAX_SLEW_BACK_US 2000000

/* Bounds on how far the host's clock is ahead of the guest's, in microseconds. */
struct offset {
	int64_t min, max;
};

static int ptp_device = -1;

void timekeeping_start(void)
{
	autolist struct list names = { 0 };

	modules_load("ptp_kvm");
	dir_list(AT_FDCWD, PTP_CLOCKS, &names, NULL);
	items_each(name, names.items, names.count) {
		autofree char *name_path = format_string(PTP_CLOCKS "/%s/clock_name", *name);
		autofree char *clock_name = file_read_value(AT_FDCWD, name_path);
		autofree char *device = format_string("/dev/%s", *name);

		if (same_or_null(clock_name, "KVM virtual PTP"))
			ptp_device = file_open(AT_FDCWD, device, O_RDONLY, NULL);
	}
}

int timekeeping_set(const struct frame *handshake, struct error *err)
{
	const uint64_t now = field_number(handshake, FIELD_TIME);
	const struct timespec time = { (time_t)(now / 1000000000), (long)(now % 1000000000) };

	return clock_settime(CLOCK_REALTIME, &time) < 0
		       ? fail_errno(err, "cannot set the guest's clock")
		       : 0;
}

static int64_t realtime_us(void)
{
	return (int64_t)(realtime_ns() / 1000);
}

/* This can fail at any time, as after a restore on a host whose clock source is not the TSC. */
static bool measure_by_ptp(struct offset *offset)
{
	/* See "Dynamic clocks" in clock_gettime(2). */
	const clockid_t clock = (clockid_t)(~(unsigned)ptp_device << 3 | 3);
	const int64_t before = realtime_us();
	struct timespec host;

	if (ptp_device < 0)
		return false;
	if (clock_gettime(clock, &host) < 0) {
		/* The kernel would print every further failure on the console. */
		close_fd(&ptp_device);
		return false;
	}

	const int64_t host_us = host.tv_sec * MILLION + host.tv_nsec / 1000;

	*offset = (struct offset){ host_us - realtime_us(), host_us - before };
	return true;
}

/* The host read its clock after our previous reply, if there was one, and before now. */
static struct offset measure_by_request(const struct frame *request)
{
	const int64_t min = (int64_t)(field_number(request, FIELD_TIME) / 1000) - realtime_us();
	const uint64_t answered = field_number(request, FIELD_PREVIOUS_REPLY);

	return (struct offset){ min,
				answered ? min + (int64_t)(monotonic_us() - answered) : INT64_MAX };
}

/* Either kind of adjustment replaces what is left of an earlier slew. */
static int adjust(int64_t by_us, struct error *err)
{
	const int64_t fraction = (by_us % MILLION + MILLION) % MILLION;
	struct timex slew = { .modes = ADJ_OFFSET_SINGLESHOT, .offset = by_us };
	struct timex step = { .modes = ADJ_SETOFFSET,
			      .time = { (by_us - fraction) / MILLION, fraction } };
	const bool is_small = by_us <= MAX_SLEW_FORWARD_US && by_us >= -MAX_SLEW_BACK_US;

	return adjtimex(is_small ? &slew : &step) < 0
		       ? fail_errno(err, "cannot adjust the guest's clock")
		       : 0;
}

int timekeeping_correct(const struct frame *request, uint64_t *answer, struct error *err)
{
	struct offset offset;

	*answer = 0;
	if (!measure_by_ptp(&offset))
		offset = measure_by_request(request);
	if (offset.min >= 0)
		return adjust(offset.min, err);
	if (offset.max != INT64_MAX)
		return adjust(offset.max < 0 ? offset.max : 0, err);
	/* Our clock is fast, or else the request was slow. A second request tells which. */
	*answer = monotonic_us();
	return 0;
}
