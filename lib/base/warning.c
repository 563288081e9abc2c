#include "base/warning.h"

#include <stdarg.h>
#include <stdio.h>

static warning_handler *current_handler;

warning_handler *warning_set_handler(warning_handler *handler)
{
	warning_handler *const previous = current_handler;

	current_handler = handler;
	return previous;
}

void warning_report(enum reason reason, const char *format, ...)
{
	char text[2048];
	va_list args;

	if (!current_handler)
		return;
	va_start(args, format);
	vsnprintf(text, sizeof text, format, args);
	va_end(args);
	current_handler(reason, text);
}
