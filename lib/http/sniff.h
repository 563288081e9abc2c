/* Tells from a client's first bytes what it speaks. Whatever a server might take for HTTP or TLS
 * counts as that. */
#pragma once

#include "base/buf.h"

enum speech {
	SPEECH_UNKNOWN, /* too few bytes to tell */
	SPEECH_TLS,
	SPEECH_HTTP1,
	SPEECH_HTTP2,
	SPEECH_OTHER,
};

enum speech sniff(const struct buf *first);
