/* Chooses the Debian mirrors for the scripts in share/space/recipes. */
#pragma once

#include "base/list.h"
#include "store/settings.h"

#define SECURITY_MIRROR_ADVICE \
	"set security_mirror in space.conf to a mirror of Debian's security archive, or to 'none' " \
	"to skip security updates"

/*
 * Appends the MIRROR arguments of mmdebstrap(1) to ARGV. Fails if they would not provide security
 * updates, unless the settings turn those updates off.
 */
int mirror_add_arguments(const struct settings *settings, struct list *argv, struct error *err);
