#include "idle.h"

#include <stdlib.h>

#include "base/text.h"

#define SLOTS 64
#define IDLE_TIME SECONDS(20)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct slot {
	struct origin *origin; /* null if the slot is free */
	char *name;
	struct question earlier; /* with no strings */
	deadline_t expires;
} slots[SLOTS];

/* With the lock held. */
static struct origin *vacate(struct slot *slot)
{
	struct origin *origin = slot->origin;

	free(slot->name);
	*slot = (struct slot){ 0 };
	return origin;
}

void idle_keep(struct origin *origin, const struct question *earlier)
{
	struct slot *oldest = slots;

	channel_trim(&origin->channel);
	pthread_mutex_lock(&lock);
	for (struct slot *slot = slots; slot < slots + SLOTS; slot++)
		if (slot->expires < oldest->expires)
			oldest = slot;

	struct origin *displaced = vacate(oldest);

	*oldest = (struct slot){ origin, copy_string(earlier->name), *earlier,
				 deadline_in(IDLE_TIME) };
	oldest->earlier.name = oldest->earlier.method = oldest->earlier.target = NULL;
	pthread_mutex_unlock(&lock);
	origin_free(displaced);
}

static bool leads_there(const struct slot *slot, const struct proxy *proxy,
			const struct admission *admission)
{
	const struct question *earlier = &slot->earlier, *wanted = &admission->question;

	if (!slot->origin || !same(slot->name, wanted->name) ||
	    earlier->protocol != wanted->protocol || earlier->port != wanted->port ||
	    slot->origin->for_h2 != (proxy->h2 != NULL))
		return false;
	/* What the guest chose must never stand in for what we resolved. */
	if (admission->look_up)
		return earlier->provenance != GUEST_CHOSE;
	return earlier->provenance == GUEST_CHOSE &&
	       address_same(&earlier->address, &wanted->address);
}

static struct origin *take_match(const struct proxy *proxy, const struct admission *admission,
				 struct question *earlier)
{
	struct origin *found = NULL;

	pthread_mutex_lock(&lock);
	for (struct slot *slot = slots; slot < slots + SLOTS && !found; slot++) {
		if (leads_there(slot, proxy, admission)) {
			*earlier = slot->earlier;
			found = vacate(slot);
		}
	}
	pthread_mutex_unlock(&lock);
	return found;
}

struct origin *idle_take(const struct proxy *proxy, struct admission *admission)
{
	struct question earlier;
	struct origin *origin;

	while (admission->question.name && (origin = take_match(proxy, admission, &earlier))) {
		/* Whatever a server says unasked is most likely goodbye. */
		if (poll(&(struct pollfd){ origin->channel.fd, POLLIN, 0 }, 1, 0) == 0 &&
		    admit_again(proxy->connection, &earlier, admission))
			return origin;
		origin_free(origin);
	}
	return NULL;
}

void idle_expire(bool all)
{
	pthread_mutex_lock(&lock);
	for (struct slot *slot = slots; slot < slots + SLOTS; slot++)
		if (slot->origin && (all || deadline_left(slot->expires) == 0))
			origin_free(vacate(slot));
	pthread_mutex_unlock(&lock);
}
