/* For a writer that knows no size beforehand, and whose death must not pass for the end. */
#pragma once

#include "guest/call.h"

/* Sends as one file what stdin has in HTTP's chunks. It stops early if the guest has answered. */
int send_chunks(struct call *call, struct error *err);
