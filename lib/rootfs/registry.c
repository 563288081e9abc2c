#include "rootfs/registry.h"

#include <errno.h>
#include <fnmatch.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/id.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "http/basic_auth.h"
#include "layout/layout.h"
#include "rootfs/confine.h"
#include "rootfs/registry_proxy.h"
#include "store/settings.h"
#include "store/template.h"
#include "tls/trusted_roots.h"
#include "json/build.h"

#define MAX_BLOB_SIZE (1024 * GIB)
#define MAX_ATTEMPTS 5
#define FIRST_DELAY SECONDS(1) /* it doubles with each attempt */
/* For an API client, skopeo sees only the host's programs, and the staging directory by this name.
 */
#define STAGING_MOUNT "staging"

struct skopeo_call {
	const struct staging *staging;
	const struct registry_access *access;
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

/* Patterns for the failures that may pass. A name has no spaces, so it cannot match any of them. */
static const char *const transient_errors[] = {
	"*too many requests*",
	"*toomanyrequests: *",
	"* 429 *",
	"* 429,*",
	"*HTTP status: 408 *",
	"*HTTP status: 50[0234] *",
	"*from registry 408 *",
	"*from registry 50[0234] *",
	"*StatusCode: 50[0234],*",
	"*connection reset by peer*",
	"*unexpected EOF*",
	"*: EOF*",
	"*TLS handshake timeout*",
	"*stream error: *",
};

static bool is_transient(const struct error *err)
{
	items_each(pattern, transient_errors, COUNT(transient_errors))
		if (err->status == STATUS_FAILED && fnmatch(*pattern, err->text, 0) == 0)
			return true;
	return false;
}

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

/* Returns the name under which containers-auth.json(5) has the credentials for REFERENCE. */
static char *registry_name(const char *reference)
{
	autofree char *first = copy_bytes(reference, strcspn(reference, "/"));

	return strchr(reference, '/') && (strpbrk(first, ".:") || same(first, "localhost"))
		       ? take(first)
		       : copy_string("docker.io");
}

/* Writes the only credentials and the only extra CA certificates that a limited pull gets. */
static int write_access_files(const struct registry_image *image, struct error *err)
{
	const struct registry_access *access = image->access;
	const int dir = image->staging->dir;
	autojson struct json *file = json_new(JSON_OBJECT);
	struct json *registries = json_add(file, "auths", json_new(JSON_OBJECT));
	autosettings struct settings settings = { 0 };
	autobuf struct buf certificates = { 0 };

	if (access->user) {
		autofree char *name = registry_name(image->reference);
		autofree char *pair = format_string("%s:%s", access->user, access->password);
		autofree char *header = basic_auth_encode(pair);

		json_add(registries, name,
			 OBJECT({ "auth", json_of_string(header + strlen("Basic ")) }));
	}
	if (settings_load(&settings, err) < 0 ||
	    trusted_roots_read(settings.upstream_ca, &certificates, err) < 0 ||
	    file_replace(dir, SKOPEO_CA_FILE, &certificates, UNSYNCED, err) < 0)
		return -1;
	return json_save(dir, SKOPEO_CREDENTIALS_FILE, file, UNSYNCED, err);
}

/* Without a PATH and root's HOME, skopeo finds neither credential helpers nor their files. */
static int limit_environment(void)
{
	return clearenv() | setenv("HOME", "/" STAGING_MOUNT, 1) |
	       setenv("REGISTRY_AUTH_FILE", "/" STAGING_MOUNT "/" SKOPEO_CREDENTIALS_FILE, 1) |
	       setenv("HTTPS_PROXY", REGISTRY_PROXY_URL, 1);
}

static const char *path_for_skopeo(const struct staging *staging,
				   const struct registry_access *access)
{
	return access ? "/" STAGING_MOUNT : staging->path;
}

static int run_skopeo_in_child(const void *context, struct error *err)
{
	const struct skopeo_call *skopeo_call = context;
	const char *path = path_for_skopeo(skopeo_call->staging, skopeo_call->access);
	autoclose int staging = dir_open(AT_FDCWD, path, err);
	autobuf struct buf output = { 0 };

	if (staging < 0)
		return -1;
	/* A registry can send more bytes than its manifest declares. */
	if (setrlimit(RLIMIT_FSIZE, &(struct rlimit){ skopeo_call->largest_file,
						      skopeo_call->largest_file }) < 0 ||
	    (skopeo_call->access && limit_environment() != 0) || setenv("TMPDIR", path, 1) < 0)
		return fail_errno(err, "cannot set up skopeo's environment");
	if (process_run(skopeo_call->argv, &output, err) == 0)
		return file_replace(staging, SKOPEO_OUTPUT_FILE, &output, UNSYNCED, err);
	return translate_skopeo_error(err);
}

/* Without a staging directory, skopeo runs with the rights of a client's user. */
static int run_skopeo_once(const struct skopeo_call *call, struct error *err)
{
	if (!call->staging)
		return process_run(call->argv, NULL, err) < 0 ? translate_skopeo_error(err) : 0;

	CLEANUP(registry_proxy_stop) struct registry_proxy proxy = { 0 };

	if (call->access && registry_proxy_start(&proxy, call->access->policy, err) < 0)
		return -1;

	/* Under sudo, the file with the registry credentials may belong to another user. */
	const struct confinement for_root = { .store = call->staging->store,
					      .access = CONFINED_WITH_NETWORK,
					      .capabilities = CAPABILITY(CAP_DAC_OVERRIDE) };
	const struct confinement for_api_client = { .store = call->staging->store,
						    .access = CONFINED_WITH_PROGRAMS,
						    .mounts = { { STAGING_MOUNT, call->staging->dir,
								  true } },
						    .netns = &proxy.netns };

	return confined_run(call->access ? &for_api_client : &for_root, run_skopeo_in_child, call,
			    err);
}

/* CERTIFICATE_OPTION is the subcommand's option that replaces the host's client certificates. */
static int skopeo(const struct registry_image *image, uint64_t largest_blob,
		  const char *const *arguments, const char *certificate_option, struct error *err)
{
	const struct staging *staging = image->staging;
	autofree char *program = process_find("skopeo");
	autolist struct list argv = { 0 };

	if (!program)
		return fail(err, STATUS_FAILED,
			    "skopeo is not installed; install it to pull images from a registry");
	list_add(&argv, program);
	if (staging)
		list_add_all(&argv, "--tmpdir", path_for_skopeo(staging, image->access));
	/* The host's policy on signatures is not for a client's images, and is out of reach. */
	if (image->access)
		list_add(&argv, "--insecure-policy");
	list_extend(&argv, arguments);
	if (staging && image->access) {
		list_add_all(&argv, certificate_option, "/" STAGING_MOUNT);
		if (write_access_files(image, err) < 0)
			return -1;
	}

	const struct skopeo_call call = { staging, image->access, (const char *const *)argv.items,
					  largest_blob + JSON_MAX_SIZE };

	for (unsigned attempt = 1;; attempt++) {
		const uint64_t delay = FIRST_DELAY << (attempt - 1);
		uint16_t jitter;

		if (run_skopeo_once(&call, err) == 0)
			return 0;
		if (!is_transient(err))
			return -1;
		if (attempt == MAX_ATTEMPTS)
			break;
		/* Imports that were turned away together must not come back together. */
		random_bytes(&jitter, sizeof jitter);
		poll(NULL, 0, (int)(delay + jitter % (delay / 4)));
	}
	error_set_status(err, STATUS_NO_CAPACITY);
	error_set_cause(err, EAGAIN);
	return fail_context(err, "the registry failed %d times; try again later", MAX_ATTEMPTS);
}

/* Returns REFERENCE with DIGEST in place of its tag, because skopeo does not accept both. */
static char *reference_by_digest(const char *reference, const char *digest)
{
	autofree char *repository = copy_bytes(reference, strcspn(reference, "@"));
	char *name = basename(repository);

	name[strcspn(name, ":")] = '\0';
	return format_string("docker://%s@" DIGEST_PREFIX "%s", repository, digest);
}

static int inspect(const struct registry_image *remote, const char *expected,
		   struct oci_document *document, char digest[DIGEST_SIZE], struct error *err)
{
	autofree char *name = expected ? reference_by_digest(remote->reference, expected)
				       : format_string("docker://%s", remote->reference);
	autobuf struct buf bytes = { 0 };
	const struct oci_input input = { OCI_MANIFEST, "the manifest", &bytes, expected, NULL };

	if (skopeo(remote, 0, ARGV("--command-timeout", "2m", "inspect", "--raw", name),
		   "--cert-dir", err) < 0 ||
	    file_read(remote->staging->dir, SKOPEO_OUTPUT_FILE, JSON_MAX_SIZE, &bytes, err) < 0)
		return -1;
	return oci_document_read(remote->staging->store, &input, document, digest, err);
}

static int fetch_document(const void *remote, const char *digest, struct oci_document *document,
			  struct error *err)
{
	char found[DIGEST_SIZE];

	return inspect(remote, digest, document, found, err);
}

int registry_manifest(const struct registry_image *image, struct oci_document *manifest,
		      char digest[DIGEST_SIZE], struct error *err)
{
	const char *at = strchr(image->reference, '@');
	const char *expected = at ? oci_digest_hex(at + 1, err) : NULL;

	if ((at && !expected) || inspect(image, expected, manifest, digest, err) < 0)
		return -1;
	return oci_index_resolve(manifest, digest, fetch_document, image, err);
}

int registry_fetch(const struct registry_image *image, const char *digest,
		   const struct oci_document *manifest, const char *name, struct error *err)
{
	const struct staging *staging = image->staging;
	autofree char *from = reference_by_digest(image->reference, digest);
	autofree char *to =
		format_string("oci:%s/%s", path_for_skopeo(staging, image->access), name);
	uint64_t total = 0, largest = 0;

	for (size_t i = 0; i < manifest->fields[OCI_LAYERS].count; i++) {
		const uint64_t size = oci_layer_size(manifest, i);

		if (size > MAX_BLOB_SIZE)
			return fail(err, STATUS_INVALID,
				    "a layer's size is missing or exceeds the limit of %s",
				    format_size(MAX_BLOB_SIZE).text);
		total += size;
		largest = size > largest ? size : largest;
	}
	if (require_free_space(staging->store, total, err) < 0)
		return -1;
	return skopeo(image, largest,
		      ARGV("copy", "--quiet", "--remove-signatures",
			   "--dest-oci-accept-uncompressed-layers", from, to),
		      "--src-cert-dir", err);
}

int registry_pull_as_user(const char *reference, const char *path, struct error *err)
{
	const char *at = strchr(reference, '@');
	const char *digest = at ? oci_digest_hex(at + 1, err) : NULL;

	if (at && !digest)
		return -1;

	autofree char *from = digest ? reference_by_digest(reference, digest)
				     : format_string("docker://%s", reference);
	autofree char *to = format_string("oci:%s", path);

	return skopeo(&(struct registry_image){ 0 }, 0,
		      ARGV("--override-os", "linux", "--override-arch", "amd64", "copy", "--quiet",
			   "--remove-signatures", "--dest-oci-accept-uncompressed-layers", from,
			   to),
		      NULL, err);
}
