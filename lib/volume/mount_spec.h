/*
 * What a user writes to attach a volume: NAME:/PATH[:MODE] in an option, or an object with the
 * fields `volume`, `path` and, optionally, `mode` in a spec.
 */
#pragma once

#include "volume/attachment.h"

struct mount_spec {
	char volume[MAX_SCOPE + 1 + MAX_VOLUME_NAME + 1]; /* as for volume_find() */
	char path[MAX_MOUNT_PATH + 1];
	enum volume_mode mode;
};

/* Returns TEXT as a new JSON object, or NULL. */
struct json *mount_spec_parse(const char *text, struct error *err);
int mount_spec_from_json(const struct json *object, struct mount_spec *spec, struct error *err);
/* Checks each object of ARRAY. */
int mount_specs_check(const struct json *array, struct error *err);
