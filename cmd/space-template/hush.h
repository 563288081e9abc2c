/* Holds output back, in a process that keeps only the end of it: a guest can print without end. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

struct hush {
	int input; /* what is written here is held */
	int verdict;
	pid_t process;
};

int hush_begin(struct hush *hush, struct error *err);
/* Closes the input. With SHOW, what is held goes to stderr before this returns. */
void hush_end(struct hush *hush, bool show);
