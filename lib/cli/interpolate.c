#include "cli/interpolate.h"

#include <string.h>

#include "base/text.h"

#define MAX_NESTING 32
#define ESCAPE_HINT "for a literal '$', write $$ or put the value in single quotes"

static int expand(struct interpolation *self, const char *text, unsigned depth, struct buf *out,
		  struct error *err);

static size_t name_length(const char *text)
{
	return strspn(text, DIGITS) ? 0 : strspn(text, ALPHANUMERICS "_");
}

static int add_value(struct interpolation *self, const char *value, struct buf *out,
		     struct error *err)
{
	const size_t size = value ? strlen(value) : 0;

	if (size > self->budget)
		return fail(err, STATUS_INVALID, "the variables expand to too much text");
	self->budget -= size;
	buf_add_string(out, value ? value : "");
	return 0;
}

static int expand_name(struct interpolation *self, const char *name, struct buf *out,
		       struct error *err)
{
	const char *value = self->look_up(self->context, name);

	if (!value)
		self->on_unset(self->context, name);
	return add_value(self, value, out, err);
}

/*
 * INSIDE is the text between the braces. The word after an operator is expanded only if it is used.
 */
static int expand_braces(struct interpolation *self, const char *inside, unsigned depth,
			 struct buf *out, struct error *err)
{
	autofree char *name = copy_bytes(inside, name_length(inside));
	const char *rest = inside + strlen(name);
	const bool empty_is_unset = *rest == ':';
	const char operation = rest[empty_is_unset];

	if (*name && !*rest)
		return expand_name(self, name, out, err);
	if (!*name || !operation || !strchr("-+?", operation))
		return fail(
			err, STATUS_INVALID,
			"expected ${NAME}, or ${NAME:-word} with one of :- - :+ + :? ?; " ESCAPE_HINT);

	const char *word = rest + empty_is_unset + 1, *value = self->look_up(self->context, name);
	const bool set = value && (*value || !empty_is_unset);
	autobuf struct buf message = { 0 };

	if (operation == '+')
		return set ? expand(self, word, depth + 1, out, err) : 0;
	if (set)
		return add_value(self, value, out, err);
	if (operation == '-')
		return expand(self, word, depth + 1, out, err);
	if (expand(self, word, depth + 1, &message, err) < 0)
		return -1;
	return fail(err, STATUS_INVALID, "the required variable %.128s has no value%s%.400s", name,
		    message.size ? ": " : "", buf_string(&message));
}

/* Returns the '}' that matches the '{' at the start of TEXT, or NULL. */
static const char *closing_brace(const char *text)
{
	for (size_t open = 0; (text = strpbrk(text, "{}")); text++) {
		open = *text == '{' ? open + 1 : open - 1;
		if (!open)
			return text;
	}
	return NULL;
}

/* Expands what follows a '$', and moves *TEXT past it. */
static int expand_one(struct interpolation *self, const char **text, unsigned depth,
		      struct buf *out, struct error *err)
{
	const char *start = *text;

	if (*start == '{') {
		const char *end = closing_brace(start);

		if (!end)
			return fail(err, STATUS_INVALID, "${ has no closing }; " ESCAPE_HINT);

		autofree char *inside = copy_bytes(start + 1, (size_t)(end - start - 1));

		*text = end + 1;
		return expand_braces(self, inside, depth, out, err);
	}

	autofree char *name = copy_bytes(start, name_length(start));

	*text += *start == '$' ? 1 : strlen(name);
	if (*name)
		return expand_name(self, name, out, err);
	buf_add_string(out, "$");
	return 0;
}

static int expand(struct interpolation *self, const char *text, unsigned depth, struct buf *out,
		  struct error *err)
{
	if (depth > MAX_NESTING)
		return fail(err, STATUS_INVALID, "variables are nested more than %d deep",
			    MAX_NESTING);
	for (const char *dollar; (dollar = strchr(text, '$'));) {
		buf_add(out, text, (size_t)(dollar - text));
		text = dollar + 1;
		if (expand_one(self, &text, depth, out, err) < 0)
			return -1;
	}
	buf_add_string(out, text);
	return 0;
}

int interpolate(struct interpolation *interpolation, const char *text, struct buf *out,
		struct error *err)
{
	return expand(interpolation, text, 0, out, err);
}
