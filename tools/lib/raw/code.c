// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "base/error.h"
#include "base/files.h"
#include "code.h"

static struct ptb_map *make_map(const struct ptb_decode_image *image, u64 size, int fd)
{
	char *full_path = realpath(image->path, NULL);
	const char *path = full_path ?: image->path;
	size_t frame_size = roundup(sizeof(struct ptb_map) + strlen(path) + 1, 8);
	struct ptb_map *map = calloc(1, frame_size);
	Elf *elf = ptb_open_elf(fd, ELF_C_READ);
	struct ptb_wanted wanted = {};

	if (elf)
		ptb_take_build_id(&wanted, elf);
	if (map) {
		*map = (struct ptb_map){
			.frame = { .size = frame_size, .type = PTB_FRAME_MAP, .cpu = PTB_NO_CPU },
			.pid = PTB_NO_ID,
			.build_id_size = wanted.build_id_size,
			.address = image->address,
			.size = size,
			.offset = image->offset,
		};
		memcpy(map->build_id, wanted.build_id, wanted.build_id_size);
		memcpy(map->path, path, strlen(path));
	}
	elf_end(elf);
	free(full_path);
	return map;
}

static int read_image(struct ptb_code_image *loaded, const struct ptb_decode_image *image, int fd,
		      struct ptb_error *error)
{
	struct stat file;
	u64 size;

	if (fstat(fd, &file) || !S_ISREG(file.st_mode))
		return ptb_fail(error, EINVAL, "the image %s is not a regular file", image->path);
	if (image->offset >= (u64)file.st_size)
		return ptb_fail(error, EINVAL,
				"the image %s ends at 0x%jx, before the offset 0x%jx", image->path,
				(uintmax_t)file.st_size, (uintmax_t)image->offset);
	size = MIN(image->size, file.st_size - image->offset);
	if (!size || image->address + size - 1 < image->address)
		return ptb_fail(error, EINVAL, "the image %s at 0x%jx %s", image->path,
				(uintmax_t)image->address,
				size ? "goes past the last address" : "has a size of 0");

	loaded->bytes = ptb_alloc_dense(size);
	loaded->map = make_map(image, size, fd);
	if (!loaded->bytes || !loaded->map)
		return ptb_fail_memory(error);

	for (u64 done = 0; done < size;) {
		ssize_t got = pread(fd, loaded->bytes + done, size - done, image->offset + done);

		if (got <= 0)
			return ptb_fail(error, got ? errno : ENODATA,
					"cannot read the image %s: %m", image->path);
		done += got;
	}
	return 0;
}

static bool map_image(struct ptb_code_space *space, const struct ptb_code_image *image)
{
	u64 start = image->map->address;
	struct ptb_mapping mapping = {
		.start = start,
		.end = start + MIN(image->map->size, U64_MAX - start),
		.source = image->bytes,
	};

	return ptb_mappings_insert(&space->mappings, &mapping, NULL);
}

int ptb_code_space_load(struct ptb_code_space *space, const struct ptb_decode_image *images,
			size_t nr_images, struct ptb_error *error)
{
	*space = (struct ptb_code_space){ .images = calloc(nr_images + 1, sizeof(*space->images)) };
	if (!space->images)
		return ptb_fail_memory(error);

	for (size_t i = 0; i < nr_images; i++) {
		struct ptb_code_image *loaded = &space->images[space->nr_images++];
		int fd = open(images[i].path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
		int ret;

		if (fd < 0)
			return ptb_fail(error, errno, "cannot open the image %s: %m",
					images[i].path);
		ret = read_image(loaded, &images[i], fd, error);
		close(fd);
		if (ret)
			return ret;
		if (!map_image(space, loaded))
			return ptb_fail_memory(error);
	}
	return 0;
}

void ptb_code_space_exit(struct ptb_code_space *space)
{
	for (size_t i = 0; i < space->nr_images; i++) {
		free(space->images[i].map);
		free(space->images[i].bytes);
	}
	free(space->images);
	ptb_mappings_clear(&space->mappings, NULL);
}

enum ptb_code_answer ptb_code_space_read(void *owner, u64 address, struct ptb_code *code)
{
	const struct ptb_code_space *space = owner;
	const struct ptb_mapping *map = ptb_mappings_find(&space->mappings, address);

	if (!map)
		return PTB_CODE_MISSING;
	code->bytes = (const u8 *)map->source + map->offset + (address - map->start);
	code->size = map->end - address;
	return PTB_CODE_FOUND;
}
