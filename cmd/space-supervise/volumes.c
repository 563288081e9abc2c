/* Attaches, detaches and grows the volumes of a running guest; see lib/volume/attachment.h. */
#include "supervisor.h"

#include <string.h>

#include "volume/attach.h"

#define MOUNT_TIMEOUT SECONDS(120)

static const char *drive_id(const struct attachment *attachment)
{
	return basename(volume_drive_files[attachment->drive]);
}

int volumes_reload(struct supervisor *self, struct error *err)
{
	struct vmm_config *config = &self->vmm.config;

	if (attachments_load(config->dir, &self->volumes, err) < 0)
		return -1;
	if (self->volumes.count && !self->sandbox.vm_assets.volume_drives)
		return fail(err, STATUS_CONFLICT, NO_VOLUME_DRIVES);

	struct vm_drive *drives = &config->drives[MAX_DRIVES - VOLUME_DRIVES];

	for (size_t i = 0; i < VOLUME_DRIVES; i++)
		drives[i].limited = false;
	items_each(volume, &self->volumes.items[0], self->volumes.count)
		drives[volume->drive].limited = true;
	return 0;
}

/* Call after the list of attachments has changed. */
static int apply_change(struct supervisor *self, struct error *err)
{
	self->rates.disk = (struct disk_rate){ 0 };
	if (vmm_limit_disk(&self->vmm, &self->rates.disk, err) < 0 ||
	    volumes_reload(self, err) < 0 || rate_limit_enforce(self, err) < 0) {
		vm_request_end(self, err->text, END_LOST);
		return -1;
	}
	disk_space_check(self);
	return 0;
}

/* The rescue system gets the drive but no mount, so that e2fsck can repair the volume. */
static int mount_volume(struct supervisor *self, const struct attachment *attachment,
			struct error *err)
{
	autobuf struct buf request = { 0 };
	const size_t begun = protocol_begin_request(&request, FRAME_MOUNT_VOLUME);

	field_add_number(&request, FIELD_DRIVE, attachment->drive);
	field_add_string(&request, FIELD_ATTACHMENT, attachment->id);
	field_add_string(&request, FIELD_PATH, attachment->path);
	field_add_number(&request, FIELD_SIZE, attachment->size_bytes);
	field_add_string(&request, FIELD_USER, self->sandbox.user);
	frame_end(&request, begun);
	if ((attachment->mode == VOLUME_RO || vmm_resize_drive(&self->vmm, drive_id(attachment),
							       attachment->size_bytes, err) == 0) &&
	    (self->mode == START_RESCUE ||
	     agent_send(self, &request, deadline_in(MOUNT_TIMEOUT), err) == 0))
		return 0;
	/* The guest's errno value must not look like a missing file of the store. */
	error_set_cause(err, 0);
	error_set_reason(err, REASON_MOUNT_FAILED);
	return fail_context(err, "cannot mount volume %s on %s", attachment->name,
			    attachment->path);
}

int volumes_mount_all(struct supervisor *self, struct error *err)
{
	items_each(volume, &self->volumes.items[0], self->volumes.count)
		if (mount_volume(self, volume, err) < 0)
			return -1;
	return 0;
}

/* The guest writes the volume back before it answers. */
static int detach(struct supervisor *self, const struct attachment *attachment, struct error *err)
{
	autobuf struct buf request = { 0 };
	const size_t begun = protocol_begin_request(&request, FRAME_UNMOUNT_VOLUME);

	field_add_number(&request, FIELD_DRIVE, attachment->drive);
	frame_end(&request, begun);
	/* Free blocks can be found only while the volume is mounted. */
	if (attachment->mode == VOLUME_RW)
		agent_sync(self, LONG_FLUSH_TIMEOUT);
	if (agent_send_flush(self, &request, LONG_FLUSH_TIMEOUT, err) < 0) {
		error_set_cause(err, 0);
		return fail_context(err, "cannot unmount volume %s from %s", attachment->name,
				    attachment->path);
	}

	const int result =
		volume_detach(&self->store, self->dir, self->sandbox.id, attachment, true, err);
	struct error failure;

	if (apply_change(self, result < 0 ? &failure : err) < 0)
		return -1;
	if (attachments_find(&self->volumes, attachment->name))
		mount_volume(self, attachment, &failure);
	else if (attachment->mode != VOLUME_RO &&
		 vmm_resize_drive(&self->vmm, drive_id(attachment), 0, &failure) < 0)
		log_message(self, "%s", failure.text);
	return result;
}

int volumes_attach(struct supervisor *self, const struct json *request, int image,
		   struct error *err)
{
	struct attachment attachment;
	struct error failure;

	if (!self->sandbox.vm_assets.volume_drives)
		return fail(err, STATUS_CONFLICT,
			    NO_VOLUME_DRIVES ", and reboot it with space-stop and space-wake");
	if (attachment_from_json(json_get(request, "attachment"), &attachment, err) < 0 ||
	    volume_attach(&self->store, self->dir, self->sandbox.id, &attachment, image, DURABLE,
			  err) < 0 ||
	    apply_change(self, err) < 0)
		return -1;
	if (mount_volume(self, &attachment, err) == 0)
		return 0;
	if (detach(self, &attachment, &failure) < 0)
		add_reply_warning(self, REASON_MOUNT_FAILED, "volume %s stays attached: %s",
				  attachment.name, failure.text);
	return -1;
}

int volumes_detach(struct supervisor *self, const struct json *request, struct error *err)
{
	struct attachment attachment;

	return volume_find_attached(self->dir, json_string(request, "volume", ""), &attachment,
				    err) < 0
		       ? -1
		       : detach(self, &attachment, err);
}

int volumes_grow(struct supervisor *self, const struct json *request, struct error *err)
{
	struct attachment attachment;

	if (volume_extend_attached(self->dir, json_string(request, "volume", ""),
				   json_number(request, "size_bytes", 0), &attachment, err) < 0 ||
	    volumes_reload(self, err) < 0)
		return -1;
	return mount_volume(self, &attachment, err);
}
