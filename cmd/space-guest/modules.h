/* Loads kernel modules from the modules disk, so that an image needs no modprobe of its own. */
#pragma once

#include <stdbool.h>

/* Returns the directory on which the modules disk is mounted, for the caller to free. */
char *modules_directory(void);
/* Loads the module with this name or alias, after the modules that it depends on. */
bool modules_load(const char *name);
/* Runs as the program that the kernel starts when it needs a module. Returns the exit status. */
int modules_modprobe_main(int argc, char **argv);
