/*
 * The names of the files and directories in the store, grouped by directory as in space-store(5).
 * Each name is relative to the directory of its group, unless its definition starts with the macro
 * of a directory. Existing stores contain these names, so changing a name changes the format.
 *
 * lib/base does not know the store, and names its temporary files itself; see base/file.h. The
 * files in FLEET_DIR that only the scripts of space-fleet(8) use are named in those scripts.
 */
#pragma once

/* General files, at the top of the store. */

/* This file holds the version of the layout, and carries the named locks. */
#define FORMAT_FILE "format"
/* Each running VM holds a byte-range lock on this file. */
#define CAPACITY_FILE "capacity"
/* This file sets disk space aside, and is freed when the store is full. */
#define RESERVE_DIR "reserve"
#define STATUS_RESERVE_FILE RESERVE_DIR "/status"
#define SHUTDOWN_RESERVE_FILE RESERVE_DIR "/shutdown"
/* This empty file means that the store image has been shrunk and has not grown since. */
#define SHRUNK_FILE "shrunk"

/* This file exists while a backup is being installed, and lets an interrupted restore be
 * repeated. */
#define RESTORING_FILE "restoring"

/* backups/ has a file for each recent backup, which lists the extents that the backup holds. */

#define BACKUPS_DIR "backups"
/* The file's name is the backup's ID and one of these suffixes. */
#define FULL_BACKUP_SUFFIX ".full"
#define INCREMENTAL_BACKUP_SUFFIX ".incremental"

/* Parts of names that several directories use. */

/* In AUDIT_DIR and API_RECORDS_DIR, the scope follows this prefix, as in scope+acme+web. */
#define SCOPE_DIR_PREFIX "scope"
#define LOG_SUFFIX ".log"
/* The older part of a log has this further suffix, which must match base/logfile.c. */
#define OLDER_LOG_SUFFIX ".1"

/* usage/ holds the last measured disk usage of each scope. */

#define USAGE_DIR "usage"
/* The scope follows this prefix. */
#define USAGE_FILE_PREFIX "scope"
/* This empty directory's modification time is when caches were last dropped to free disk space. */
#define CACHES_DROPPED_STAMP_DIR USAGE_DIR "/caches-dropped"
/* This empty directory's modification time is when a scope beyond its share last forced a sync. */
#define COMMITTED_STAMP_DIR USAGE_DIR "/committed"

/* audit/ holds the audit log, with a directory for each scope. */

#define AUDIT_DIR "audit"
/* This file's modification time is when the logs were last checked for expired records. */
#define AUDIT_AGE_STAMP_FILE AUDIT_DIR "/.age-checked"

/* A scope's directory in audit/. */

#define AUDIT_SUFFIX ".jsonl"
#define AUDIT_ACTIONS_FILE "current" AUDIT_SUFFIX
#define AUDIT_USES_FILE "uses" AUDIT_SUFFIX
/* A rotated file is named with one of these prefixes, the time and AUDIT_SUFFIX. */
#define AUDIT_ROTATED_ACTIONS_PREFIX "actions-"
#define AUDIT_ROTATED_USES_PREFIX "uses-"
/* Each of these files holds one record, which reports what retention has deleted. */
#define AUDIT_DROPPED_ACTIONS_FILE "actions-dropped.json"
#define AUDIT_DROPPED_USES_FILE "uses-dropped.json"

/* events/ has files for each tenant, which are named with SCOPE_DIR_PREFIX, the scope and a suffix.
 */

#define EVENTS_DIR "events"
#define EVENTS_SUFFIX ".jsonl"
/* This file holds the totals of the tenant's events, and carries the lock on its log. */
#define EVENT_TOTALS_SUFFIX ".totals"

/* removed/ has a directory for each tenant, with the logs of its removed sandboxes in TIME-ID/. */

#define REMOVED_LOGS_DIR "removed"
/* This file holds the ID, the name and the scope of the sandbox. */
#define REMOVED_RECORD_FILE "removed.json"

/* tmp/ holds the staging directories of everything that is being created or removed. */

#define TMP_DIR "tmp"
/* This prefix starts the name of a staging directory that is not named after a sandbox. */
#define STAGING_PREFIX "work_"
/* This prefix starts the name of a sandbox that has been removed but not yet deleted. */
#define REMOVED_SANDBOX_PREFIX "gone-"

/* Scratch files in a staging directory. */

/* A subvolume or an imported VM asset is filled under this name. */
#define DRAFT_DIR "draft"
/* The import of a template keeps a copy of its input, the OCI image and the unpacked tree. */
#define IMPORT_INPUT_FILE "input"
#define IMPORT_IMAGE_DIR "image"
#define IMPORT_ROOT_DIR "root"
#define SKOPEO_OUTPUT_FILE "skopeo.out"
/* For a pull that an API client has asked for: its credentials, and the trusted root certificates.
 */
#define SKOPEO_CREDENTIALS_FILE "auth.json"
#define SKOPEO_CA_FILE "upstream.crt"
/* A build keeps what ADD has downloaded. */
#define DOWNLOAD_FILE "download"
/* space-init(1) downloads, builds or unpacks its inputs under these names. */
#define FIRECRACKER_ARCHIVE_FILE "archive"
#define KERNEL_PACKAGE_FILE "kernel.deb"
#define KERNEL_PACKAGE_DIR "package"
#define SEED_ARCHIVE_FILE "root.tar"
/* A file of a runtime is copied to this name, and then renamed into place. */
#define RUNTIME_COPY_FILE "copy"
/* A Firecracker that space-init(1) is probing listens on this socket. */
#define FIRECRACKER_PROBE_SOCKET "api"
#define SELF_TEST_SETTINGS_FILE "space.conf"
/* This is inside the test VM's directory, so that its supervisor removes the snapshot too. */
#define SELF_TEST_SNAPSHOT_DIR "snapshot"

/* VM assets. */

/* This file names the VM assets that new sandboxes get. */
#define MACHINE_FILE "machine.json"
/*
 * Each directory in here is named with a prefix, a hyphen and a hash. The prefix of a runtime is
 * the name of its VMM. A runtime is the root of the jail, so vmm/paths.h names its files.
 */
#define ASSETS_DIR "assets"

/* assets/download-HASH/ holds the Firecracker that space-init(1) downloaded. */

#define DOWNLOAD_ASSET_PREFIX "download"
#define FIRECRACKER_FILE "firecracker"

/* assets/kernel-HASH/ holds a guest kernel. */

#define KERNEL_ASSET_PREFIX "kernel"
#define KERNEL_FILE "kernel"
/* This file holds the version of the kernel. */
#define KERNEL_RELEASE_FILE "release"
/* This file is an ext4 disk image of the kernel's modules. */
#define KERNEL_MODULES_FILE "modules"
/* This directory holds the drivers that are needed to boot, and keeps its name in the initramfs. */
#define KERNEL_DRIVERS_DIR "drivers"
/* This empty file marks a kernel that came with the release archive of space. */
#define KERNEL_BUNDLED_FILE "bundled"

/* assets/modules-HASH/ holds the KERNEL_MODULES_FILE of a kernel that only imported guests run. */

#define MODULES_ASSET_PREFIX "modules"

/* assets/initrd-HASH/ holds the two initramfs files. */

#define INITRD_ASSET_PREFIX "initrd"
#define DEFAULT_INITRD_FILE "initrd"
#define RESCUE_INITRD_FILE "rescue"
/*
 * This empty file means that the guest agent can grow a mounted disk. The guest agent of release
 * 0.1.0 cannot.
 */
#define GROWS_DISK_FILE "grows-disk"

/* assets/authority-HASH/ holds the CA that this store's guests trust. */

#define CA_ASSET_PREFIX "authority"
#define CA_CERTIFICATE_FILE "certificate.pem"
#define CA_KEY_FILE "key.pem"

/* The state of a VM, in a sandbox, checkpoint, base snapshot, template release or build step. */

#define DISK_FILE "disk"
#define MEMORY_FILE "memory"
/* This file holds a hash of each page of MEMORY_FILE, followed by a hash of VMSTATE_FILE. */
#define CHECKSUMS_FILE "checksums"
/* This file holds the state of the devices, and means that the disk and the memory match. */
#define VMSTATE_FILE "vmstate"
/* A save writes this file, and renames it to VMSTATE_FILE last. */
#define NEW_VMSTATE_FILE "vmstate.new"
/* This file holds the gateway's DNS history, which the gateway gets as GATEWAY_NAMES_FD. */
#define RESOLVED_NAMES_FILE "resolved"
/* This directory holds the list of attached volumes, and a numbered file for each volume drive. */
#define ATTACHMENTS_DIR "volumes"
#define ATTACHMENTS_FILE "attached.json"
#define ATTACHMENTS_PATH ATTACHMENTS_DIR "/" ATTACHMENTS_FILE
/* The text of this symbolic link is the time since which no guest has had these files. */
#define ATTACHMENTS_TIME_LINK "captured"
#define VOLUME_DRIVE_PREFIX "volume"

/* volumes/NAME+SCOPE/ is a volume, and also holds its DISK_FILE. */

#define VOLUMES_DIR "volumes"
#define VOLUME_RECORD_FILE "volume.json"
/* This symbolic link names the sandbox that last attached the volume in rw mode. */
#define VOLUME_WRITER_LINK "writer"
/* The next disk image is linked under this name, and then renamed. */
#define NEW_DISK_FILE "disk.new"

/* releases/DIGEST/ is a template release. */

#define RELEASES_DIR "releases"
#define RELEASE_CONFIG_FILE "release.json"
/*
 * This file holds the path of the scope that caused a template release, a build step or a base
 * snapshot to be created.
 */
#define CHARGED_TO_FILE "charged-to"

/* templates/NAME/ holds a symbolic link to a template release for each tag. */

#define TEMPLATES_DIR "templates"
/* The template has a hidden link with this prefix for each template release that it has had. */
#define RELEASE_LINK_PREFIX ".sha256-"
#define TEMPLATE_DEFAULTS_FILE ".defaults.json"

/* steps/ID/ is a cached build step. */

#define BUILD_STEPS_DIR "steps"
/* This file holds the settings of a build step that is an OCI image. */
#define BUILD_STEP_CONFIG_FILE "step.json"
/* The contents of a cache mount are kept like a step, with this file in place of the disk. */
#define CACHE_MOUNT_FILE "files"
/* A step that holds an archive which an API client has uploaded has only this file. */
#define BUILD_UPLOAD_FILE "upload"

/* cache/KEY is a symbolic link to a build step or a template release. */

#define BUILD_CACHE_DIR "cache"

/* bases/KEY/ is a base snapshot. */

#define BASE_SNAPSHOTS_DIR "bases"
/* This file records that the memory has been verified in this boot of the host. */
#define VERIFIED_FILE "verified"
/*
 * This empty file marks a base snapshot that has passed the self-test. A base snapshot's name
 * identifies the template release and the VM assets, so the mark applies to that combination.
 */
#define SELF_TEST_PASSED_FILE "self-test-passed"
/* This empty file marks a base snapshot that a second tenant has used. No scope pays for it. */
#define SHARED_FILE "shared"
/* This empty file marks a base snapshot whose memory a thin export may need. */
#define EXPORTED_FILE "exported"

/* origins/KEY+DIGEST/ holds the memory of a base snapshot from another store. */

#define IMPORTED_BASES_DIR "origins"

/* Pools. */

/* This file configures the pools, and exists only while there is a pool; see pool/pool_config.h. */
#define POOLS_FILE "pools.json"
/* Each directory in here is a pre-warmed VM, and is laid out like a sandbox's directory. */
#define PREWARMED_DIR "spares"

/* secrets/ holds files that are named with a secret's name, its scope and a suffix. */

#define VAULT_DIR "secrets"
#define SECRET_SUFFIX ".json"
/* A file with this suffix holds the state of the secret's rate limit. */
#define SECRET_USES_SUFFIX ".uses"

/* scopes/ holds each scope's limits, in a file named with the prefix, the scope and the suffix. */

#define SCOPES_DIR "scopes"
#define SCOPE_LIMITS_PREFIX "limits"
#define SCOPE_LIMITS_SUFFIX ".json"

/* tokens/ holds a file for each API token, which is named with the token's hash and the suffix. */

#define TOKENS_DIR "tokens"
#define TOKEN_SUFFIX ".json"

/* api/ holds the files of space-serve(8), and a directory of API records for each scope. */

#define API_RECORDS_DIR "api"
#define ACCESS_LOG_FILE API_RECORDS_DIR "/access" LOG_SUFFIX
/* This directory holds a symlink for each unfinished operation, whose target is the sandbox ID. */
#define PENDING_OPERATIONS_DIR API_RECORDS_DIR "/pending"
/* Each tenant has a directory in here, with a record and a log for each template build. */
#define API_BUILDS_DIR API_RECORDS_DIR "/builds"
#define BUILD_RECORD_SUFFIX ".json"
/* This file holds the base URL of previews. */
#define PREVIEW_ORIGIN_FILE "origin"
#define SIGNING_KEY_FILE "link.key"

/* A scope's directory in api/. */

#define API_OPERATIONS_DIR "operations"
#define API_SESSIONS_DIR "sessions"
/* The FIFO that is next to a session's record has this suffix. */
#define SESSION_FIFO_SUFFIX ".fifo"
/* This directory holds the idempotency keys. */
#define API_KEYS_DIR "keys"
/* This directory holds references to secrets. */
#define API_CREDENTIALS_DIR "credentials"
/* Each sandbox has a file in here that lists its operations, sessions and idempotency keys. */
#define API_HISTORIES_DIR "histories"

/* fleet/ exists only on a node of space-fleet(8). */

#define FLEET_DIR "fleet"
/* This file holds the node's settings. */
#define FLEET_NODE_FILE FLEET_DIR "/node"
/* This file holds the key with which the nodes authenticate to each other. */
#define FLEET_PEER_KEY_FILE FLEET_DIR "/peer.key"
/* This file marks a node that is giving up its sandboxes. */
#define FLEET_DRAINING_FILE FLEET_DIR "/draining"
/* This directory holds a file for each suffix of sandbox IDs that this node holds. */
#define FLEET_HELD_DIR FLEET_DIR "/held"
/* This directory caches the node to which the requests for each suffix were last sent. */
#define FLEET_ROUTES_DIR FLEET_DIR "/routes"
/* This directory holds the sandboxes that are being moved to the bucket. */
#define FLEET_LEAVING_DIR FLEET_DIR "/leaving"

/* names/ holds a symbolic link to the directory of each sandbox that has a name. */

#define NAMES_DIR "names"

/* sandboxes/ID/ is a sandbox's directory, which also holds the state of its VM. */

#define SANDBOXES_DIR "sandboxes"
#define SANDBOX_RECORD_FILE "sandbox.json"
/* This file holds the status that the supervisor last reported. */
#define STATUS_FILE "status.json"
#define POLICY_FILE "policy.json"
#define POLICY_LOCK_FILE "policy.lock"
/* This directory holds the memory that a suspend is saving. */
#define NEXT_STATE_DIR "next"
/* This directory holds the copy of the sandbox's state on which a VM starts. */
#define TRIAL_DIR "trial"
/* This directory holds hard links to the saved state, during a wake and shortly after it. */
#define WAKE_BACKUP_DIR "previous"
/* This file marks a sandbox that was running when the host shut down. */
#define WAKE_AT_BOOT_FILE "wake-at-boot"
/* This directory holds the scratch files into which the VMM saves. */
#define SAVE_DIR "save"
#define SUPERVISOR_SOCKET "control"
/* This file holds the gateway's decisions. */
#define EGRESS_LOG_FILE "egress" LOG_SUFFIX
/* space-logs(1) also labels each line with the prefix of its log. */
#define CONSOLE_LOG_PREFIX "console"
#define CONSOLE_LOG_FILE CONSOLE_LOG_PREFIX LOG_SUFFIX
#define SUPERVISOR_LOG_PREFIX "supervisor"
#define SUPERVISOR_LOG_FILE SUPERVISOR_LOG_PREFIX LOG_SUFFIX

/* sandboxes/ID/checkpoints/NAME/ is a checkpoint. */

#define CHECKPOINTS_DIR "checkpoints"
/* This file describes the saved state that is next to it. */
#define SNAPSHOT_FILE "snapshot.json"
