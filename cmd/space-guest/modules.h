/* Loads kernel modules from the modules disk, so that an image needs no modprobe of its own. */
#pragma once

/* Returns the directory on which the modules disk is mounted, for the caller to free. */
char *modules_directory(void);
/* Loads a module and the modules that it depends on, if they are there and will load. */
void modules_load(const char *name);
/* Runs as the program that the kernel starts when it needs a module. Returns the exit status. */
int modules_modprobe_main(int argc, char **argv);
