#include "pt-record/trigger/site.h"

struct site site_of_function(uint64_t address, enum calling_convention convention)
{
	static const uint8_t registers[][ARGUMENT_LIMIT] = {
		[CONVENTION_SYSTEM_V] = { GPR_DI, GPR_SI, GPR_DX, GPR_CX, GPR_R8, GPR_R9 },
		[CONVENTION_GO] = { GPR_AX, GPR_BX, GPR_CX, GPR_DI, GPR_SI, GPR_R8 },
		[CONVENTION_HOTSPOT] = { GPR_SI, GPR_DX, GPR_CX, GPR_R8, GPR_R9, GPR_DI },
	};
	struct site site = { address, .strings_have_lengths = convention == CONVENTION_GO };

	for (size_t i = 0; i < ARGUMENT_LIMIT; i++)
		site.arguments[i] = (struct operand){ OPERAND_REGISTER, registers[convention][i],
						      .size = sizeof(uint64_t) };
	return site;
}

int site_table_put(struct error *err, struct site_table *table, const struct site *site)
{
	uint64_t number = map_get(&table->numbers, site->address);

	if (number) {
		table->sites.items[number - 1] = *site;
		return 0;
	}
	if (ARRAY_PUSH(err, &table->sites, *site) < 0)
		return -1;
	return map_put(err, &table->numbers, site->address, table->sites.count);
}

const struct site *site_table_find(const struct site_table *table, uint64_t address)
{
	uint64_t number = map_get(&table->numbers, address);

	return number ? &table->sites.items[number - 1] : NULL;
}

void site_table_remove(struct site_table *table, uint64_t address)
{
	uint64_t number = map_get(&table->numbers, address);

	if (!number)
		return;
	table->sites.items[number - 1] = ARRAY_LAST(&table->sites);
	map_slot_for(&table->numbers, ARRAY_LAST(&table->sites).address)->value = number;
	table->sites.count--;
	map_remove(&table->numbers, address);
}

void site_table_free(struct site_table *table)
{
	array_free(&table->sites);
	map_free(&table->numbers);
}
