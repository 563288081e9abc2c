#include "rootfs/oci_document.h"

#include <string.h>
#include <sys/mman.h>

#include "base/frame.h"
#include "base/text.h"
#include "base/units.h"
#include "rootfs/confine.h"
#include "rootfs/oci_parse.h"
#include "store/template.h"

#define MAX_NESTING 4

/* Memory that the child shares with its parent, which reads it once the child has exited. */
struct reply {
	size_t size;
	char fields[JSON_MAX_SIZE]; /* frames, whose type is an enum oci_field */
};

struct parse_job {
	const struct oci_input *input;
	struct reply *reply;
};

void oci_document_free(struct oci_document *document)
{
	items_each(field, document->fields, OCI_FIELDS)
		list_free(field);
}

const char *oci_document_get(const struct oci_document *document, enum oci_field field)
{
	return document->fields[field].count ? document->fields[field].items[0] : NULL;
}

uint64_t oci_layer_size(const struct oci_document *manifest, size_t layer)
{
	const struct list *sizes = &manifest->fields[OCI_LAYER_SIZES];
	uint64_t size;

	return layer < sizes->count &&
			       parse_number(sizes->items[layer], 0, INT64_MAX, &size, NULL) == 0
		       ? size
		       : UINT64_MAX;
}

const char *oci_digest_hex(const char *text, struct error *err)
{
	const char *digits =
		text && starts_with(text, DIGEST_PREFIX) ? text + strlen(DIGEST_PREFIX) : "";

	if (is_hex(digits, DIGEST_SIZE - 1))
		return digits;
	error_set(err, STATUS_INVALID, "'%.80s' is not a SHA-256 digest", text ? text : "");
	return NULL;
}

static int parse_in_child(const void *context, struct error *err)
{
	const struct parse_job *job = context;
	autoocidocument struct oci_document document = { 0 };
	autobuf struct buf fields = { 0 };

	if (oci_parse(job->input, &document, err) < 0)
		return -1;
	for (size_t i = 0; i < OCI_FIELDS; i++)
		field_add_list(&fields, (uint8_t)i, &document.fields[i]);
	if (fields.size > sizeof job->reply->fields)
		return fail(err, STATUS_INVALID, "%.200s has too many values", job->input->name);
	memcpy(job->reply->fields, buf_string(&fields), fields.size);
	job->reply->size = fields.size;
	return 0;
}

static int read_reply(const struct reply *reply, struct oci_document *document, struct error *err)
{
	const struct frame all = { .data = reply->fields, .size = reply->size };
	bool is_valid = all.size <= sizeof reply->fields;

	for (size_t i = 0; i < OCI_FIELDS && is_valid; i++) {
		field_list(&all, (uint8_t)i, &document->fields[i]);
		items_each(text, document->fields[i].items, document->fields[i].count)
			is_valid &= utf8_valid(*text) && (i != OCI_ENV || strchr(*text, '='));
	}
	return is_valid ? 0 : fail(err, STATUS_FAILED, "the import process sent an invalid reply");
}

int oci_document_read(const struct store *store, const struct oci_input *input,
		      struct oci_document *document, char digest[DIGEST_SIZE], struct error *err)
{
	const struct confinement confinement = { .store = store, .access = CONFINED_MEMORY_ONLY };

	oci_document_free(document);
	/* The digest would not cover what follows a NUL. */
	if (strlen(buf_string(input->bytes)) != input->bytes->size)
		return fail(err, STATUS_INVALID, "%.200s: not JSON, because it has a NUL byte",
			    input->name);
	if (digest_of_text(buf_string(input->bytes), digest, err) < 0)
		return -1;
	if (input->expected && !same(input->expected, digest))
		return fail(err, STATUS_INVALID,
			    "%.200s: the contents do not match the digest sha256:%s", input->name,
			    input->expected);

	struct reply *reply = mmap(NULL, sizeof *reply, PROT_READ | PROT_WRITE,
				   MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (reply == MAP_FAILED)
		return fail_errno(err, "cannot map memory for the import process");

	const int result = confined_run(&confinement, parse_in_child,
					&(struct parse_job){ input, reply }, err) < 0
				   ? -1
				   : read_reply(reply, document, err);

	munmap(reply, sizeof *reply);
	return result;
}

int oci_index_resolve(struct oci_document *document, char digest[DIGEST_SIZE],
		      oci_fetch_function *fetch, const void *context, struct error *err)
{
	for (int depth = 0; depth < MAX_NESTING && oci_document_get(document, OCI_NEXT); depth++) {
		const char *digits = oci_digest_hex(oci_document_get(document, OCI_NEXT), err);

		if (!digits)
			return -1;
		copy_into(digest, DIGEST_SIZE, digits);
		if (fetch(context, digest, document, err) < 0)
			return -1;
	}
	return oci_document_get(document, OCI_CONFIG)
		       ? 0
		       : fail(err, STATUS_INVALID,
			      "the image's manifest is not in the OCI or Docker version 2 format");
}
