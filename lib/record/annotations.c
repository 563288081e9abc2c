#include "record/annotations.h"

#include "base/text.h"

#include <string.h>

struct json *annotations_parse(const char *annotations)
{
	autojson struct json *object =
		annotations ? json_parse(annotations, strlen(annotations), NULL) : NULL;

	return object && object->type == JSON_OBJECT ? take(object) : json_new(JSON_OBJECT);
}

int annotations_update(char **annotations, const struct json *changes, struct error *err)
{
	if (!changes)
		return 0;

	autojson struct json *object = annotations_parse(*annotations);
	autobuf struct buf text = { 0 };
	size_t count = 0;

	json_each(field, changes) {
		json_remove(object, field->key);
		if (field->type != JSON_NULL)
			json_add(object, field->key, json_copy(field));
	}
	json_each(field, object)
		count++;
	json_write(&text, object);
	if (count > MAX_ANNOTATIONS || text.size > MAX_ANNOTATIONS_BYTES)
		return fail(err, STATUS_INVALID,
			    "annotations (notes) are limited to %d entries and %s in total",
			    MAX_ANNOTATIONS, format_size(MAX_ANNOTATIONS_BYTES).text);
	free_pointer(annotations);
	*annotations = count ? copy_string(buf_string(&text)) : NULL;
	return 0;
}

int annotations_drop_uninherited(char **annotations, struct error *err)
{
	autojson struct json *all = annotations_parse(*annotations);
	autojson struct json *changes = json_new(JSON_OBJECT);

	json_each(field, all)
		if (starts_with(field->key, UNINHERITED_PREFIX))
			json_add(changes, field->key, json_new(JSON_NULL));
	return annotations_update(annotations, changes, err);
}
