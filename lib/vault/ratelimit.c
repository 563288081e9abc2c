#include "vault/ratelimit.h"

#include <unistd.h>

#include "base/io.h"
#include "base/lock.h"
#include "layout/layout.h"

int secret_ratelimit_open(const struct store *store, const struct secret *secret, struct error *err)
{
	autofree char *path = vault_path(secret->name, &secret->scope, SECRET_USES_SUFFIX);

	return file_lock(store->dir, path, O_RDWR | O_CREAT, LOCK_EX, err);
}

static uint64_t read_word(int fd, uint64_t offset)
{
	uint64_t word;

	return pread(fd, &word, sizeof word, (off_t)offset) == sizeof word ? word : 0;
}

/*
 * Returns the file offset of the time of use number USE. The ring has MAX_RATE entries whatever the
 * limit is, so that a changed limit still counts the earlier uses.
 */
static uint64_t offset_of(uint64_t use)
{
	return sizeof(uint64_t) * (1 + use % MAX_RATE);
}

uint64_t secret_ratelimit_delay_ms(int fd, const struct secret_rate *rate, uint64_t now)
{
	const uint64_t uses = read_word(fd, 0);
	const uint64_t oldest =
		uses < rate->count ? 0 : read_word(fd, offset_of(uses - rate->count));
	const uint64_t free_at = oldest ? oldest + rate->period_ms : 0;

	/* A use far in the future was recorded before the clock was set back, and is ignored. */
	return free_at > now && oldest <= now + rate->period_ms ? free_at - now : 0;
}

int secret_ratelimit_count_use(int fd, uint64_t now, struct error *err)
{
	const uint64_t uses = read_word(fd, 0);

	if (pwrite_all(fd, &now, sizeof now, offset_of(uses)) < 0 ||
	    pwrite_all(fd, &(uint64_t){ uses + 1 }, sizeof uses, 0) < 0)
		return fail_errno(err, "cannot update a secret's rate limit counter");
	return 0;
}
