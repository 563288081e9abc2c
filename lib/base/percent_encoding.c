#include "base/percent_encoding.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

char *percent_encode(const char *text)
{
	autobuf struct buf encoded = { 0 };

	for (; *text; text++)
		buf_printf(&encoded, strchr(ALPHANUMERICS "-._~", *text) ? "%c" : "%%%02X",
			   (unsigned char)*text);
	return copy_string(buf_string(&encoded));
}

void percent_decode(char *text)
{
	char *out = text;

	for (; *text; text++, out++) {
		*out = *text;
		if (*text == '%' && isxdigit((unsigned char)text[1]) &&
		    isxdigit((unsigned char)text[2])) {
			const long byte =
				strtol((const char[]){ text[1], text[2], '\0' }, NULL, 16);

			*out = (char)(byte ? byte : 1);
			text += 2;
		}
	}
	*out = '\0';
}
