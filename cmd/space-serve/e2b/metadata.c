/*
 * The keys of E2B's metadata that are more than labels. The SDKs pass metadata on unchanged in both
 * directions, so it carries the options and the facts for which E2B's API has no field.
 */
#include "control.h"

#include <string.h>

#include "base/units.h"
#include "json/schema.h"

#define RESOURCES_KEY "space.resources"

/* The keys that a create request can set, and the keys that only the server sets. */
static const char *const option_keys[] = { POLICY_KEY, INTERCEPTION_KEY, RESOURCES_KEY };
static const char *const read_only_keys[] = { "space.processes_lost", "space.rebooted_at",
					      "space.reboot_reason", "space.disk_error",
					      "space.disk_repaired_at" };

static int check_key(struct request *request, const char *key)
{
	for (size_t i = 0; i < COUNT(option_keys); i++)
		if (!same(key, option_keys[i]) && schema_names_resemble(key, option_keys[i]))
			return refuse(request, FAULT_INVALID,
				      "metadata has the key '%.60s'; did you mean '%s'?", key,
				      option_keys[i]);
	for (size_t i = 0; i < COUNT(read_only_keys); i++)
		if (same(key, read_only_keys[i]))
			return refuse(request, FAULT_INVALID,
				      "the metadata key '%s' is set only by the server", key);
	return 0;
}

int e2b_metadata_json(struct request *request, const char *key, const char *schema,
		      struct json **value)
{
	const char *text = json_string(json_get(request->body, "metadata"), key, NULL);
	struct error err;

	*value = text ? json_parse(text, strlen(text), &err) : NULL;
	if (!text || (*value && validate_against_schema(request, schema, *value, &err) == 0))
		return 0;
	return refuse(request, FAULT_INVALID, "invalid value for the metadata key '%s': %s", key,
		      err.text);
}

/*
 * Sets SIZE from the body's FIELD, or from RESOURCES_FIELD of RESOURCES, or to 0. Refuses if the
 * two differ.
 */
static int read_size(struct request *request, const char *field, const struct json *resources,
		     const char *resources_field, uint64_t *size)
{
	*size = json_number(request->body, field, json_number(resources, resources_field, 0));
	if (json_number(resources, resources_field, *size) != *size)
		return refuse(request, FAULT_INVALID, "%s differs from %s in " RESOURCES_KEY, field,
			      resources_field);
	return 0;
}

int e2b_add_metadata(struct request *request, struct json *spec)
{
	autojson struct json *labels = json_new(JSON_OBJECT);
	autojson struct json *resources = NULL;
	uint64_t cpus, mebibytes;

	json_each(entry, json_get(request->body, "metadata")) {
		if (check_key(request, entry->key) < 0)
			return -1;
		if (!same(entry->key, POLICY_KEY) && !same(entry->key, RESOURCES_KEY))
			json_add_string(labels, entry->key, entry->text);
	}
	if (e2b_metadata_json(request, RESOURCES_KEY, "E2bResources", &resources) < 0 ||
	    read_size(request, "cpuCount", resources, "vcpu", &cpus) < 0 ||
	    read_size(request, "memoryMB", resources, "memory_mib", &mebibytes) < 0)
		return -1;
	json_put(spec, "cpus", cpus ? json_of_number(cpus) : NULL);
	json_put(spec, "memory_bytes", mebibytes ? json_of_number(mebibytes * MIB) : NULL);
	spec_annotate(spec, METADATA_ANNOTATION, take(labels));
	return 0;
}

struct json *e2b_metadata_view(const struct json *row)
{
	const struct json *annotations = row_annotations(row),
			  *annotation = json_get(annotations, METADATA_ANNOTATION);
	const char *const values[COUNT(read_only_keys)] = {
		e2b_lost_processes(row) ? json_string(row, "reason", "") : NULL,
		json_string(row, "rebooted_at", NULL),
		json_string(row, "reboot_reason", NULL),
		disk_problem(row),
		json_string(annotations, REPAIRED_ANNOTATION, NULL),
	};
	struct json *strings = json_new(JSON_OBJECT);

	json_each(field, annotation ? annotation : json_get(row, "labels"))
		json_add_string(strings, field->key, field->text ? field->text : "");
	for (size_t i = 0; i < COUNT(read_only_keys); i++)
		if (values[i])
			json_put(strings, read_only_keys[i], json_of_string(values[i]));
	return strings;
}
