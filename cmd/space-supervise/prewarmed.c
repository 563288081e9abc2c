/* A pre-warmed VM's time in the pool, and its conversion into a sandbox when it is claimed. */
#include "supervisor.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "base/text.h"
#include "jail/cpu_share.h"
#include "layout/layout.h"
#include "pool/refill.h"
#include "sandbox/prewarmed.h"

/*
 * The delay keeps the pool refill and the move into the CPU share from slowing the first command.
 */
#define REFILL_DELAY_MS 100

static int adopt_record(struct supervisor *self, struct error *err)
{
	autosandbox struct sandbox claimed = { 0 };

	if (sandbox_load(self->dir, &claimed, err) < 0)
		return -1;
	if (claimed.prewarmed)
		return fail(err, STATUS_INVALID, "the claimed pre-warmed VM has no sandbox record");
	sandbox_free(&self->sandbox);
	self->sandbox = sandbox_copy(&claimed);
	copy_into(self->argv_id, strlen(self->argv_id) + 1, claimed.id);
	return 0;
}

int prewarmed_become_sandbox(struct supervisor *self, const struct json *request, int slot,
			     struct error *err)
{
	if (!self->sandbox.prewarmed)
		return fail(err, STATUS_CONFLICT, "the VM is not a pre-warmed VM");
	close_fd(&self->owner_fd);
	close_fd(&self->slot);
	self->slot = fcntl(slot, F_DUPFD_CLOEXEC, 0);
	self->limits.min_free = json_number(request, "min_free", self->limits.min_free);
	setenv("SPACE_ETC", json_string(request, "etc", ""), true);
	if (adopt_record(self, err) < 0 || vm_resume_claimed(self, err) < 0) {
		vm_request_end(self, err->text, END_REMOVE);
		return -1;
	}
	disk_space_check_soon(self);
	timers_restart(self);
	refill_schedule(self);
	return 0;
}

bool prewarmed_is_in_pool(const struct supervisor *self)
{
	autofree char *path = prewarmed_path(&self->sandbox);

	return file_matches_fd(self->store.dir, path, self->dir);
}

void prewarmed_leave_pool(const struct supervisor *self)
{
	autofree char *path = prewarmed_path(&self->sandbox);
	autofree char *staged = format_string(TMP_DIR "/%s", self->sandbox.id);

	renameat(self->store.dir, path, self->store.dir, staged);
}

void prewarmed_abandon(struct supervisor *self)
{
	autofree char *where = link_target(AT_FDCWD, fd_path(self->dir).text);

	/* The claimer has already renamed the directory for a sandbox that will never exist. */
	if (where && id_valid(basename(where), SANDBOX_ID_PREFIX) &&
	    !same(basename(where), self->sandbox.id)) {
		COPY_INTO(self->sandbox.id, basename(where));
		pools_request_refill(&self->store);
	}
	vm_request_end(self, "the pre-warmed VM left the pool but was not claimed", END_REMOVE);
}

void refill_schedule(struct supervisor *self)
{
	self->refill_at = self->sandbox.prewarmed ? NEVER : deadline_in(REFILL_DELAY_MS);
}

/* A pre-warmed VM belongs to no scope, so after a claim it is still outside any CPU share. */
static void join_cpu_share(struct supervisor *self)
{
	const char *scope = self->sandbox.scope.path;
	struct error err;

	if (self->vmm.config.cgroup.scope)
		return;
	if (cpu_share_join(self->store.cgroup, scope, CPU_SHARE_SUPERVISORS, 0, &err) < 0 ||
	    vmm_move_to_share(&self->vmm, scope, self->sandbox.lifecycle.cpu_percent, &err) < 0)
		log_message(self, "the sandbox runs outside its scope's CPU share: %s", err.text);
}

void refill_run(struct supervisor *self)
{
	if (self->refill_at == NEVER || deadline_left(self->refill_at))
		return;
	join_cpu_share(self);
	/* An unconfirmed VM is booting for a base snapshot, or its creator is slow. */
	if (is_confirmed())
		pools_request_refill(&self->store);
	self->refill_at =
		is_confirmed() || self->owner_fd < 0 ? NEVER : deadline_in(REFILL_DELAY_MS);
}
