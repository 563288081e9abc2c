#include "rootfs/registry.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "layout/layout.h"
#include "rootfs/confine.h"
#include "rootfs/oci_image.h"

#define MAX_BLOB_SIZE (1024 * GIB)

struct remote {
	const struct staging *staging;
	const char *reference;
};

struct skopeo_call {
	const struct staging *staging;
	const char *const *argv;
	uint64_t largest_file;
};

/*
 * Skopeo has one exit status for all errors, so they are classified by their messages. The first
 * match counts, because a message also quotes the image's name, which may contain a single word.
 */
static const struct {
	const char *message;
	enum status status;
} known_errors[] = {
	{ "invalid reference format", STATUS_INVALID },
	{ "manifest unknown", STATUS_NOT_FOUND },
	{ "name unknown", STATUS_NOT_FOUND },
	{ "unauthorized", STATUS_DENIED },
	{ "denied: ", STATUS_DENIED },
	{ "invalid username/password", STATUS_DENIED },
	{ "Digest did not match", STATUS_INVALID },
	{ "no space left", STATUS_NO_CAPACITY },
};

/* Skopeo's last output is a log line: time="..." level=fatal msg="...". Keeps only the message. */
static int translate_skopeo_error(struct error *err)
{
	static const char mark[] = "level=fatal msg=";
	autofree char *text = copy_string(err->text);
	char *message = strstr(text, mark);
	autobuf struct buf plain = { 0 };
	enum status status = STATUS_FAILED;

	for (size_t i = 0; i < COUNT(known_errors) && status == STATUS_FAILED; i++)
		if (strstr(text, known_errors[i].message))
			status = known_errors[i].status;
	for (const char *next = message ? unquote(message + strlen(mark)) : text; *next; next++)
		if (*next != '\\' || next[1] != '"')
			buf_add(&plain, next, 1);
	return fail(err, status, "%s%s", message ? "skopeo: " : "", buf_string(&plain));
}

static int run_skopeo_in_child(const void *context, struct error *err)
{
	const struct skopeo_call *skopeo_call = context;
	autoclose int staging = dir_open(AT_FDCWD, skopeo_call->staging->path, err);
	autobuf struct buf output = { 0 };

	if (staging < 0)
		return -1;
	/* A registry can send more bytes than its manifest declares. */
	if (setrlimit(RLIMIT_FSIZE, &(struct rlimit){ skopeo_call->largest_file,
						      skopeo_call->largest_file }) < 0 ||
	    setenv("TMPDIR", skopeo_call->staging->path, 1) < 0)
		return fail_errno(err, "cannot set up skopeo's environment");
	if (process_run(skopeo_call->argv, &output, err) == 0)
		return file_replace(staging, SKOPEO_OUTPUT_FILE, &output, UNSYNCED, err);
	return translate_skopeo_error(err);
}

static int skopeo(const struct staging *staging, uint64_t largest_blob,
		  const char *const *arguments, struct error *err)
{
	autofree char *program = process_find("skopeo");
	autolist struct list argv = { 0 };
	/* Under sudo, the file with the registry credentials may belong to another user. */
	const struct confinement confinement = { .store = staging->store,
						 .access = CONFINED_WITH_NETWORK,
						 .capabilities = CAPABILITY(CAP_DAC_OVERRIDE) };

	if (!program)
		return fail(err, STATUS_FAILED,
			    "skopeo is not installed; install it to pull images from a registry");
	list_add_all(&argv, program, "--tmpdir", staging->path);
	list_extend(&argv, arguments);
	return confined_run(&confinement, run_skopeo_in_child,
			    &(struct skopeo_call){ staging, (const char *const *)argv.items,
						   largest_blob + JSON_MAX_SIZE },
			    err);
}

/* Returns REFERENCE with DIGEST in place of its tag, because skopeo does not accept both. */
static char *reference_by_digest(const char *reference, const char *digest)
{
	autofree char *repository = copy_bytes(reference, strcspn(reference, "@"));
	char *name = basename(repository);

	name[strcspn(name, ":")] = '\0';
	return format_string("docker://%s@" DIGEST_PREFIX "%s", repository, digest);
}

static struct json *inspect(const struct remote *remote, const char *expected,
			    char digest[DIGEST_SIZE], struct error *err)
{
	autofree char *name = expected ? reference_by_digest(remote->reference, expected)
				       : format_string("docker://%s", remote->reference);
	autobuf struct buf bytes = { 0 };

	if (skopeo(remote->staging, 0, ARGV("--command-timeout", "2m", "inspect", "--raw", name),
		   err) < 0 ||
	    file_read(remote->staging->dir, SKOPEO_OUTPUT_FILE, JSON_MAX_SIZE, &bytes, err) < 0)
		return NULL;
	return oci_document_parse(&bytes, expected, digest, err);
}

static struct json *fetch_document(const void *remote, const char *digest, struct error *err)
{
	char found[DIGEST_SIZE];

	return inspect(remote, digest, found, err);
}

struct json *registry_manifest(const struct staging *staging, const char *reference,
			       char digest[DIGEST_SIZE], struct error *err)
{
	const struct remote remote = { staging, reference };
	const char *at = strchr(reference, '@');
	const char *expected = at ? oci_digest_hex(at + 1, err) : NULL;
	autojson struct json *document =
		at && !expected ? NULL : inspect(&remote, expected, digest, err);

	if (!document || oci_index_resolve(&document, digest, fetch_document, &remote, err) < 0)
		return NULL;
	return take(document);
}

int registry_fetch(const struct staging *staging, const char *reference, const char *digest,
		   const struct json *manifest, const char *name, struct error *err)
{
	autofree char *from = reference_by_digest(reference, digest);
	autofree char *to = format_string("oci:%s/%s", staging->path, name);
	uint64_t total = 0, largest = 0;

	json_each(layer, json_get(manifest, "layers")) {
		const uint64_t size = json_number(layer, "size", UINT64_MAX);

		if (size > MAX_BLOB_SIZE)
			return fail(err, STATUS_INVALID,
				    "a layer's size is missing or exceeds the limit of %s",
				    format_size(MAX_BLOB_SIZE).text);
		total += size;
		largest = size > largest ? size : largest;
	}
	if (require_free_space(staging->store, total, err) < 0)
		return -1;
	return skopeo(staging, largest,
		      ARGV("copy", "--quiet", "--retry-times", "2", "--remove-signatures",
			   "--dest-oci-accept-uncompressed-layers", from, to),
		      err);
}
