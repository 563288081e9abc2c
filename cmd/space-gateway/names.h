/*
 * Which addresses we have given the guest for which names: the last 4096 pairs. Only our own
 * look-ups add to it. It is kept in a file, as the guest remembers them longer than we may live.
 */
#pragma once

#include "base/list.h"
#include "net/address.h"

int names_load(struct error *err);
void names_record(const char *name, const struct address *address);
/* Adds the names for an address, latest first. */
void names_for(const struct address *address, struct list *names);

/* Returns an address, recorded for NAME alone, for a name that has none that the guest can use. */
struct address names_stand_in(const char *name);
bool is_stand_in(const struct address *address);
