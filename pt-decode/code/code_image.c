#include "pt-decode/code/code_image.h"

void image_destroy(struct code_image *image)
{
	pthread_mutex_destroy(&image->lock);
	function_finder_destroy(image->functions);
	elf_file_close(image->elf);
	image_parts_free(&image->parts);
	image_parts_free(&image->names);
	buffer_free(&image->own_bytes);
	free(image->problem);
	free(image->path);
	free(image);
}

int image_check(struct error *err, const struct code_image *image)
{
	if (!image || !image->functions)
		return 0;
	return elf_check_pages(err, image->elf) < 0 ? -1
						    : function_finder_check(err, image->functions);
}
