/*
 * The lines after the request, on their way to the agent. One frame is under way at a time, so they
 * take effect in order; but while the command takes no input, signals and resizes go ahead of it.
 */
#pragma once

#include "guest/protocol.h"
#include "lines.h"

struct order;

struct orders {
	struct order *first, **last;
	struct order **sent; /* the link to the one whose receipt is due, or null */
	size_t memory;
	bool input_stalled;
	struct buf *replies; /* takes the lines `accepted` and `refused` */
};

void orders_init(struct orders *orders, struct buf *replies);
/* Queues or refuses whole lines. Returns whether there is room for more. */
bool orders_take(struct orders *orders, struct lines *lines);
/* Appends the next frame to OUT, if it is time for one. */
void orders_send(struct orders *orders, struct buf *out);
/* For FRAME_RECEIPT and FRAME_ROOM. Returns false if no honest agent sends it. */
bool orders_hear(struct orders *orders, const struct frame *frame);
/* For when the command has ended. */
void orders_refuse_all(struct orders *orders);
