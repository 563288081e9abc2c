/* The gateways' certificate authority: made once for a store, and never replaced under its guests.
 */
#include "tls/authority.h"
#include "base/process.h"
#include "base/units.h"
#include "setup/parts.h"

int setup_authority(const struct setup *setup, struct machine *machine, struct error *err)
{
	autobuf struct buf certificate = { 0 };
	autobuf struct buf key = { 0 };
	autostage struct stage stage = { 0 };

	if (asset_exists(setup->store, machine->authority))
		return 0;
	if (authority_generate(&certificate, &key, err) < 0 ||
	    asset_name("authority", buf_string(&certificate), ARGV(NULL), machine->authority, err) <
		    0 ||
	    setup_stage(setup, MIB, &stage, err) < 0 ||
	    write_readable(stage.dir, AUTHORITY_CERTIFICATE, &certificate, 0444, err) < 0 ||
	    write_readable(stage.dir, AUTHORITY_KEY, &key, 0400, err) < 0)
		return -1;
	return asset_publish(&stage, machine->authority, err);
}
