#include "volume/mount_spec.h"

#include <string.h>

#include "base/text.h"
#include "json/build.h"

static int decode_path(const struct json *value, void *member, size_t size, struct error *err)
{
	return mount_path_parse(value->text, member, err);
}

static const struct json_codec json_as_mount_path = {
	.type = JSON_STRING,
	.size = MAX_MOUNT_PATH + 1,
	.decode = decode_path,
};

static int check_volume(const struct json *value, struct error *err)
{
	return id_valid(value->text, "") ? 0 : volume_check_name(basename(value->text), err);
}

#define SPEC(member) JSON_MEMBER(struct mount_spec, member)

static const struct json_mapping mount_spec_mapping[] = {
	{ "volume", &json_as_text, SPEC(volume), .flags = JSON_REQUIRED, .check = check_volume },
	{ "path", &json_as_mount_path, SPEC(path), .flags = JSON_REQUIRED },
	{ "mode", &json_as_volume_mode, SPEC(mode) },
	{ 0 },
};

int mount_spec_from_json(const struct json *object, struct mount_spec *spec, struct error *err)
{
	*spec = (struct mount_spec){ .mode = VOLUME_RW };
	if (object->type != JSON_OBJECT)
		return fail(err, STATUS_INVALID, "expected an object with a volume and a path");
	return json_decode_strictly(mount_spec_mapping, object, spec, err);
}

int mount_specs_check(const struct json *array, struct error *err)
{
	struct mount_spec spec;

	json_each(object, array)
		if (mount_spec_from_json(object, &spec, err) < 0)
			return -1;
	return 0;
}

struct json *mount_spec_parse(const char *text, struct error *err)
{
	autofree char *copy = copy_string(text);
	char *mode = copy;
	const char *volume = strsep(&mode, ":"), *path = strsep(&mode, ":");
	struct mount_spec spec;

	if (path && (*volume == '.' || *volume == '~')) {
		error_set(err, STATUS_INVALID, "'%.100s' is not a volume; " HOST_DIRECTORY_HINT,
			  volume);
		return NULL;
	}
	if (!path || !*volume || !utf8_valid(text)) {
		error_set(err, STATUS_INVALID, "'%.100s' is not NAME:/PATH or NAME:/PATH:MODE",
			  text);
		return NULL;
	}
	if (*volume == '.' || *volume == '~') {
		error_set(err, STATUS_INVALID,
			  "a directory of the host cannot be mounted; copy it into a volume with "
			  "space-volume create NAME --from %.100s",
			  volume);
		return NULL;
	}

	autojson struct json *object =
		OBJECT({ "volume", json_of_string(volume) }, { "path", json_of_string(path) },
		       { "mode", mode ? json_of_string(mode) : NULL });

	return mount_spec_from_json(object, &spec, err) < 0 ? NULL : take(object);
}
