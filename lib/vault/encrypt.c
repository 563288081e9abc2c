/*
 * Encrypts the values of secrets with AES-256-GCM. A secret's whole description is the associated
 * data, so a change to its hosts or other restrictions makes decryption fail.
 */
#include "vault/vault.h"

#include <errno.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/id.h"
#include "base/lock.h"
#include "base/text.h"
#include "base/units.h"
#include "base/warning.h"
#include "layout/layout.h"
#include "store/caller.h"
#include "store/digest.h"
#include "store/settings.h"

#define KEY_FILE "vault.key"
#define NONCE_SIZE 12
#define TAG_SIZE 16

void vault_key_wipe(struct vault_key *key)
{
	explicit_bzero(key, sizeof *key);
}

/* Returns the path of the current key, or with an ID the path of a key that has been replaced. */
static char *key_path(const char *id)
{
	autofree char *dir = settings_dir();

	return format_string("%s/" KEY_FILE "%s%s", dir, id ? "." : "", id ? id : "");
}

static int load_key(const char *id, struct vault_key *key, struct error *err)
{
	autofree char *path = key_path(id);
	CLEANUP(buf_wipe) struct buf text = { 0 };
	char digest[DIGEST_SIZE];

	if (file_read(AT_FDCWD, path, KIB, &text, err) < 0)
		return fail_context(err, "cannot load the encryption key for secrets");

	const char *digits = trim(buf_string(&text));

	if (!hex_decode(key->bytes, sizeof key->bytes, digits))
		return fail(err, STATUS_FAILED, "the encryption key %s is damaged", path);
	if (digest_of(digits, (const char *const[]){ NULL }, digest, err) < 0)
		return -1;
	digest[sizeof key->id - 1] = '\0';
	COPY_INTO(key->id, digest);
	return 0;
}

int vault_key_load(struct vault_key *key, struct error *err)
{
	return load_key(NULL, key, err);
}

/* Returns CURRENT if FILE was encrypted with it, or RETIRED if a replaced key is the one, or NULL.
 */
static const struct vault_key *key_of_file(const struct json *file, const struct vault_key *current,
					   struct vault_key *retired)
{
	const char *id = json_string(file, "key_id", current->id);

	if (same(id, current->id))
		return current;
	return is_hex(id, sizeof current->id - 1) && load_key(id, retired, NULL) == 0 &&
			       same(retired->id, id)
		       ? retired
		       : NULL;
}

static void generate_key(struct buf *text)
{
	autovaultkey struct vault_key key;

	random_bytes(key.bytes, sizeof key.bytes);
	hex_encode(buf_reserve(text, 2 * sizeof key.bytes + 2), key.bytes, sizeof key.bytes);
	text->size = 2 * sizeof key.bytes;
	buf_add_string(text, "\n");
}

int vault_key_replace(struct vault_key *key, char **retired, struct error *err)
{
	autofree char *path = settings_dir();
	/* Another store may have the same configuration directory. */
	autoclose int dir = dir_lock(AT_FDCWD, path, LOCK_EX, err);
	CLEANUP(buf_wipe) struct buf old_text = { 0 };
	CLEANUP(buf_wipe) struct buf new_text = { 0 };
	struct stat info;

	if (dir < 0 || vault_key_load(key, err) < 0 ||
	    file_read(dir, KEY_FILE, KIB, &old_text, err) < 0)
		return -1;
	if (fstatat(dir, KEY_FILE, &info, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(info.st_mode))
		return fail(err, STATUS_CONFLICT,
			    "%s/" KEY_FILE
			    " is a symbolic link; put the key itself in its place first",
			    path);
	*retired = key_path(key->id);
	generate_key(&new_text);
	if (file_replace(dir, basename(*retired), &old_text, DURABLE, err) < 0 ||
	    file_replace(dir, KEY_FILE, &new_text, DURABLE, err) < 0)
		return -1;
	return vault_key_load(key, err);
}

static int create_key(const struct store *store, struct error *err)
{
	autofree char *path = settings_dir();
	autoclose int dir =
		dir_create(AT_FDCWD, path, 0755, err) < 0 ? -1 : dir_open(AT_FDCWD, path, err);
	autofree char *real = realpath(path, NULL);
	CLEANUP(buf_wipe) struct buf text = { 0 };
	char temp_name[ID_SIZE];

	if (dir < 0)
		return -1;
	if (real && starts_with(real, store->path) && strchr("/", real[strlen(store->path)]))
		return fail(err, STATUS_INVALID,
			    "cannot create the encryption key in %s, which is inside the store; "
			    "set SPACE_ETC to a directory outside the store",
			    path);
	generate_key(&text);
	id_generate(temp_name, ".key-");
	if (file_replace(dir, temp_name, &text, DURABLE, err) < 0)
		return -1;

	/* Another store with the same configuration directory may have created the key first. */
	const bool created = linkat(dir, temp_name, dir, KEY_FILE, 0) == 0 || errno == EEXIST;

	if (!created)
		error_set_errno(err, "cannot create %s/" KEY_FILE, path);
	unlinkat(dir, temp_name, 0);
	return created ? file_sync(dir, ".", err) : -1;
}

/*
 * Warns if stored secrets were encrypted with another key. Restoring that key would recover them,
 * but would lose any secrets that are set from now on.
 */
static void warn_of_other_key(const struct store *store, const struct vault_key *key,
			      const struct list *names)
{
	autovaultkey struct vault_key retired = { 0 };
	size_t others = 0;

	items_each(name, names->items, names->count) {
		autofree char *path = format_string(VAULT_DIR "/%s" SECRET_SUFFIX, *name);
		autojson struct json *file = json_load(store->dir, path, NULL);

		others += !key_of_file(file, key, &retired);
	}
	if (others)
		warning_report(REASON_NONE,
			       KEY_FILE
			       " cannot decrypt %zu secret(s) in the store; restore the original "
			       "key before setting more secrets, or set those secrets again",
			       others);
}

int vault_key_load_or_create(const struct store *store, struct vault_key *key, struct error *err)
{
	autolist struct list names = { 0 };

	if (vault_list(store, &names, err) < 0)
		return -1;
	if (vault_key_load(key, err) == 0) {
		/* A tenant cannot fix this, and must not learn about other scopes' secrets. */
		if (!caller_is_confined())
			warn_of_other_key(store, key, &names);
		return 0;
	}
	if (err->cause != ENOENT)
		return -1;
	if (names.count)
		return fail(err, STATUS_FAILED,
			    "the encryption key is missing; restore " KEY_FILE
			    " from a backup, or remove every secret");
	return create_key(store, err) < 0 ? -1 : vault_key_load(key, err);
}

/* Encrypts or decrypts in place. MESSAGE holds the nonce, SIZE bytes of data, and the GCM tag. */
static bool aes_gcm_in_place(const struct vault_key *key, const struct json *description,
			     bool encrypting, uint8_t *message, size_t size)
{
	EVP_CIPHER_CTX *cipher = or_abort(EVP_CIPHER_CTX_new());
	uint8_t *bytes = message + NONCE_SIZE, *tag = bytes + size;
	autobuf struct buf associated_data = { 0 };
	int done;

	json_write(&associated_data, description);

	const bool ok = EVP_CipherInit_ex(cipher, EVP_aes_256_gcm(), NULL, key->bytes, message,
					  encrypting) &&
			EVP_CipherUpdate(cipher, NULL, &done, (const uint8_t *)associated_data.data,
					 (int)associated_data.size) &&
			EVP_CipherUpdate(cipher, bytes, &done, bytes, (int)size) &&
			(encrypting ||
			 EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_SET_TAG, TAG_SIZE, tag) > 0) &&
			EVP_CipherFinal_ex(cipher, tag, &done) > 0 &&
			(!encrypting ||
			 EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_GET_TAG, TAG_SIZE, tag) > 0);

	EVP_CIPHER_CTX_free(cipher);
	return ok;
}

struct json *vault_encrypt(const struct vault_key *key, const struct secret *secret,
			   const struct buf *value, struct error *err)
{
	const size_t size = NONCE_SIZE + value->size + TAG_SIZE;
	autojson struct json *file = json_new(JSON_OBJECT);
	autofree char *digits = allocate(2 * size + 1);
	CLEANUP(buf_wipe) struct buf memory = { 0 };
	uint8_t *message = (uint8_t *)buf_reserve(&memory, size);

	random_bytes(message, NONCE_SIZE);
	memcpy(message + NONCE_SIZE, value->data, value->size);
	if (!aes_gcm_in_place(key, json_add(file, "secret", secret_to_json(secret)), true, message,
			      value->size)) {
		error_set(err, STATUS_FAILED, "OpenSSL cannot encrypt the secret");
		return NULL;
	}
	hex_encode(digits, message, size);
	json_add_string(file, "key_id", key->id);
	json_add_string(file, "sealed", digits);
	return take(file);
}

int vault_decrypt(const struct vault_key *key, const struct vault_entry *entry, struct buf *value,
		  struct error *err)
{
	const char *digits = json_string(entry->file, "sealed", "");
	const size_t size = strlen(digits) / 2;
	CLEANUP(buf_wipe) struct buf memory = { 0 };
	uint8_t *message = (uint8_t *)buf_reserve(&memory, size);
	autovaultkey struct vault_key retired = { 0 };
	const struct vault_key *used = key_of_file(entry->file, key, &retired);

	if (used && size > NONCE_SIZE + TAG_SIZE && hex_decode(message, size, digits) &&
	    aes_gcm_in_place(used, json_get(entry->file, "secret"), false, message,
			     size - NONCE_SIZE - TAG_SIZE)) {
		buf_add(value, message + NONCE_SIZE, size - NONCE_SIZE - TAG_SIZE);
		return 0;
	}
	if (!used)
		return fail(err, STATUS_FAILED,
			    "%s: the secret was encrypted with another key; restore that " KEY_FILE
			    ", or set the secret again",
			    entry->secret.name);
	return fail(err, STATUS_FAILED, "%s: the secret's file is damaged; set the secret again",
		    entry->secret.name);
}
