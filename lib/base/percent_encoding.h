/* The percent-encoding of URLs (RFC 3986). */
#pragma once

/*
 * Encodes every byte except letters, digits and -._~ and returns a string for the caller to free.
 */
char *percent_encode(const char *text);
/* Decodes in place. %00 becomes the byte 1, so that it cannot truncate the string. */
void percent_decode(char *text);
