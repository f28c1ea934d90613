// SPDX-License-Identifier: GPL-2.0
/*
 * Runs code that has left its file.  "copy" puts an anonymous copy over a page of its own text,
 * as loaders of huge pages do, and "other" puts other code there.  Any other argument is a
 * library to load from a memfd.  Each way it calls the function there ten times, in a child.
 */
#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/wait.h>
#include <unistd.h>

#define PAGE 4096

/* It has a page to itself. */
__attribute__((section("page"), aligned(PAGE), noipa)) void moved(void)
{
	__asm__ volatile("nop; .subsection 1; .balign 4096; .previous");
}

static void replace_page(const void *code, size_t size)
{
	void *page = mmap(NULL, PAGE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	memcpy(page, code, size);
	if (mprotect(page, PAGE, PROT_READ | PROT_EXEC) ||
	    mremap(page, PAGE, PAGE, MREMAP_FIXED | MREMAP_MAYMOVE, moved) == MAP_FAILED)
		err(1, "cannot replace the page");
}

static void *load_from_memory(const char *library)
{
	int fd = memfd_create("library", 0);
	char path[32];

	sendfile(fd, open(library, O_RDONLY), NULL, 1 << 24);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	return dlsym(dlopen(path, RTLD_NOW), "moved");
}

int main(int argc, char **argv)
{
	void (*volatile function)(void) = moved;

	if (!strcmp(argv[1], "copy"))
		replace_page(moved, PAGE);
	else if (!strcmp(argv[1], "other"))
		replace_page("\x90\x90\x90\x90\x90\x90\x90\x90\xc3", 9);
	else
		function = load_from_memory(argv[1]);
	if (fork())
		return wait(NULL) < 0;
	/* A first visit, by a jump, shows the reader what the page holds. */
	__asm__ volatile("call 1f; jmp 2f; 1: jmp *%0; 2:" : : "r"(function));
	for (int i = 0; i < 10; i++)
		function();
	return 0;
}
