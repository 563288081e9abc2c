#include "ca_python.h"

#include <glob.h>
#include <string.h>

#include "base/cleanup.h"
#include "etc.h"

#define MODULE "space_gateway_ca"
#define IMPORT_MODULE \
	"# Trust the CA of the sandbox's gateway.\n" \
	"try:\n" \
	"    import " MODULE "\n" \
	"except ImportError:\n" \
	"    pass\n"

#define STANDARD_LIBRARIES "/{usr,usr/local,opt/*,opt/*/envs/*}/lib{,64}/python3*/"
#define LANDMARK "ssl.py"

extern const char python_module_text[];
__asm__(".pushsection .rodata\n"
	"python_module_text:\n"
	".incbin \"cmd/space-guest/" MODULE ".py\"\n"
	".byte 0\n"
	".popsection");

/* Unlike site-packages, the standard library is shared with every virtual environment. */
static void install_in(const char *library)
{
	autofree char *module = format_string("%s" MODULE ".py", library);
	autofree char *customization = format_string("%ssitecustomize.py", library);

	etc_write_text(module, python_module_text);
	if (!etc_append(customization, IMPORT_MODULE))
		etc_write_text(customization, IMPORT_MODULE
			       "else:\n"
			       "    " MODULE ".import_hidden_sitecustomize(__file__)\n");
}

void ca_python_install(void)
{
	glob_t found;

	if (glob(STANDARD_LIBRARIES LANDMARK, GLOB_BRACE, NULL, &found) != 0)
		return;
	items_each(path, found.gl_pathv, found.gl_pathc) {
		autofree char *library = copy_bytes(*path, strlen(*path) - strlen(LANDMARK));

		install_in(library);
	}
	globfree(&found);
}
