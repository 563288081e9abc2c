/* The text of a file that a person wrote, the same however an editor has saved it. */
#pragma once

#include "base/buf.h"

/* The limits on such a file. A short line takes far more memory in a list than in its file. */
#define MAX_TEXT_FILE (4 << 20)
#define MAX_TEXT_LINES 1000000

/*
 * Appends CONTENTS to TEXT with no byte order mark, and with LF in place of CRLF and CR. UTF-16 and
 * UTF-32 are known by their byte order mark, and become UTF-8. Anything else is taken for UTF-8,
 * which the caller checks where it matters. Fails with STATUS_INVALID if the text has a NUL.
 */
int text_decode(const struct buf *contents, struct buf *text, struct error *err);
