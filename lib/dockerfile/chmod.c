#include "dockerfile/chmod.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"

#define MAX_MODE_LENGTH 256
#define ANY_EXECUTE 0111

/* Consumes the LETTERS at the start of *TEXT, and returns the union of their BITS. */
static mode_t take_letters(const char **text, const char *letters, const mode_t *bits)
{
	mode_t all = 0;

	for (const char *letter; **text && (letter = strchr(letters, **text)); ++*text)
		all |= bits[letter - letters];
	return all;
}

/* Consumes what follows an operator, and returns those permissions for every class of users. */
static mode_t take_permissions(const char **text, mode_t current, mode_t original)
{
	static const char classes[] = "ogu";
	const char *copied = **text ? strchr(classes, **text) : NULL;
	const mode_t search = S_ISDIR(original) || (original & ANY_EXECUTE) ? ANY_EXECUTE : 0;

	if (!copied)
		return take_letters(text, "rwxXst",
				    (const mode_t[]){ 0444, 0222, ANY_EXECUTE, search,
						      S_ISUID | S_ISGID, S_ISVTX });
	++*text;
	return (current >> 3 * (copied - classes) & 7) * ANY_EXECUTE;
}

/* A clause is a list of classes, and then one or more operators, each with its permissions. */
static bool apply_clause(const char **text, mode_t *mode, mode_t original)
{
	static const mode_t classes[] = { S_ISUID | S_IRWXU, S_ISGID | S_IRWXG, S_ISVTX | S_IRWXO,
					  ALLPERMS };
	const mode_t named = take_letters(text, "ugoa", classes);
	const mode_t affected = named ? named : ALLPERMS;
	const char *first = *text;

	while (**text && strchr("+-=", **text)) {
		const char sign = *(*text)++;
		const mode_t bits = take_permissions(text, *mode, original) & affected;

		if (sign == '=')
			*mode &= ~affected;
		*mode = sign == '-' ? *mode & ~bits : *mode | bits;
	}
	return *text != first;
}

bool chmod_apply(const char *text, mode_t *mode)
{
	const mode_t original = *mode;

	if (strlen(text) > MAX_MODE_LENGTH)
		return false;
	if (consists_of(text, "01234567", MAX_MODE_LENGTH)) {
		const unsigned long permissions = strtoul(text, NULL, 8);

		*mode = (original & S_IFMT) | (mode_t)(permissions & ALLPERMS);
		return permissions <= ALLPERMS;
	}
	for (; apply_clause(&text, mode, original); text++)
		if (*text != ',')
			return !*text;
	return false;
}
