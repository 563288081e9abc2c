/*
 * Checks a value against a JSON Schema of an OpenAPI document. It knows $ref, type, anyOf (of one
 * schema and null), enum, properties, required, additionalProperties, propertyNames, items, format,
 * the minima and maxima, and x-max-bytes for all of the text in a map or a list. Lengths are in
 * bytes.
 */
#pragma once

#include "json/json.h"

struct schema_check {
	const struct json *schemas; /* what a $ref names */
	/* Whether TEXT has a FORMAT. One that is not known fits anything. */
	bool (*fits)(const char *format, const char *text);

	/* Set by a failure. */
	bool of_shape;	 /* and not of a bound or a format */
	char field[128]; /* the properties that lead to it, with '.' between them */
};

/* Takes the members that are null or unknown out of VALUE's objects, except for maps. */
int schema_check(struct schema_check *check, const char *name, struct json *value,
		 struct error *err);
