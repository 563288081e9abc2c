#include "store/pin.h"

#include "base/lock.h"
#include "base/text.h"
#include "store/template.h"

static struct lock_range byte_of(const char *name)
{
	return LOCK_BYTE(text_hash(name) >> 2);
}

int pin_add(const struct store *store, const char *name, struct error *err)
{
	autoclose int releases_lock = template_releases_lock(store, err);

	if (releases_lock < 0)
		return -1;
	return range_lock(store->dir, byte_of(name), F_RDLCK) < 0
		       ? fail_errno(err, "cannot lock '%s' in the store", name)
		       : 0;
}

bool pin_exists(const struct store *store, const char *name)
{
	return range_is_locked(store->dir, byte_of(name));
}

void pin_list(const struct store *store, const char *folder, struct list *names)
{
	autolist struct list all = { 0 };

	dir_list(store->dir, folder, &all, NULL);
	items_each(name, all.items, all.count)
		if (pin_exists(store, *name))
			list_add(names, *name);
}
