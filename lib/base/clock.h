/* Deadlines on the monotonic clock, and wall-clock timestamps. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

/* An instant on the monotonic clock, in milliseconds. */
typedef int64_t deadline_t;

#define NEVER INT64_MAX
/* Converts seconds to milliseconds. */
#define SECONDS(count) (UINT64_C(1000) * (count))

static inline uint64_t timespec_ns(struct timespec time)
{
	return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

uint64_t monotonic_us(void);
uint64_t realtime_ns(void);
uint64_t realtime_ms(void);

deadline_t deadline_in(uint64_t milliseconds);
deadline_t deadline_earlier(deadline_t a, deadline_t b);
deadline_t deadline_later(deadline_t a, deadline_t b);
/*
 * Returns the milliseconds left, as a timeout for poll(2): 0 once the deadline has passed, and -1
 * for NEVER.
 */
int deadline_left(deadline_t deadline);

struct timestamp {
	char text[32];
};

/* Formats a time in UTC as RFC 3339 with milliseconds. Such timestamps sort correctly as text. */
struct timestamp timestamp_of(uint64_t unix_ms);
struct timestamp timestamp_now(void);
/* Parses the output of timestamp_of() into Unix milliseconds. Returns 0 for any other text. */
uint64_t timestamp_parse(const char *text);
/* Parses any RFC 3339 time, and returns false if TEXT is not one. A time before 1970 gives 0. */
bool time_parse(const char *text, uint64_t *unix_ms);
