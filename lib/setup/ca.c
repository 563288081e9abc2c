/*
 * The gateways' CA. It is created once for a store. Guests go on trusting the CA that they booted
 * with, so it is replaced only if the administrator supplies another.
 */
#include "tls/ca.h"
#include "base/process.h"
#include "base/units.h"
#include "layout/layout.h"
#include "setup/common.h"

static int read_ca(const char *path, struct buf *certificate, struct buf *key, struct error *err)
{
	autoclose int dir = dir_open(AT_FDCWD, path, err);
	struct ca ca;

	if (dir < 0 || file_read(dir, CA_CERTIFICATE_FILE, MAX_PEM, certificate, err) < 0 ||
	    file_read(dir, CA_KEY_FILE, MAX_PEM, key, err) < 0 ||
	    ca_load(&ca, certificate, key, err) < 0)
		return fail(err, STATUS_INVALID,
			    "--ca: %s; name a copy of another store's " ASSETS_DIR
			    "/" CA_ASSET_PREFIX "-HASH",
			    err->text);
	ca_free(&ca);
	return 0;
}

int setup_ca(const struct setup *setup, struct vm_assets *vm_assets, struct error *err)
{
	autobuf struct buf certificate = { 0 };
	CLEANUP(buf_wipe) struct buf key = { 0 };
	autostaging struct staging staging = { 0 };

	if (!setup->ca_path && asset_exists(setup->store, vm_assets->authority))
		return 0;
	if ((setup->ca_path ? read_ca(setup->ca_path, &certificate, &key, err)
			    : ca_generate(&certificate, &key, err)) < 0 ||
	    asset_name(CA_ASSET_PREFIX, buf_string(&certificate), ARGV(NULL), vm_assets->authority,
		       err) < 0 ||
	    setup_open_staging(setup, MIB, &staging, err) < 0 ||
	    write_file_with_mode(staging.dir, CA_CERTIFICATE_FILE, &certificate, 0444, err) < 0 ||
	    write_file_with_mode(staging.dir, CA_KEY_FILE, &key, 0400, err) < 0)
		return -1;
	return asset_publish(&staging, vm_assets->authority, err);
}
