#include "jail/privilege.h"

#include <grp.h>
#include <stddef.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/stat.h>

/* This is just above the uid ranges that useradd(8) and systemd assign to containers. */
#define FIRST_UID 0x70000000
#define UID_MASK 0x00ffffff

int privilege_uid_for(int netns, uid_t *uid, struct error *err)
{
	struct stat st;

	if (fstat(netns, &st) < 0)
		return fail_errno(err, "cannot identify the network namespace");
	*uid = FIRST_UID + (uid_t)(st.st_ino & UID_MASK);
	return 0;
}

uid_t privilege_second_uid(uid_t first)
{
	return first + UID_MASK + 1;
}

int privilege_drop_capabilities(struct error *err)
{
	if (cap_set_mode(CAP_MODE_NOPRIV) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return fail_errno(err, "cannot drop capabilities");
	return 0;
}

int privilege_drop(uid_t uid, struct error *err)
{
	/*
	 * libcap keeps the capabilities that the last step needs. That step then empties every
	 * capability set and locks it.
	 */
	if (cap_setgroups(uid, 0, NULL) < 0 || cap_setuid(uid) < 0)
		return fail_errno(err, "cannot drop root privileges");
	return privilege_drop_capabilities(err);
}
