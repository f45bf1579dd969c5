#include "pt-record/trigger/moved_arguments.h"

#define ORIGIN_LIMIT 8

enum passing {
	PASSED_AS_INTEGER, /* in one general register */
	PASSED_AS_FLOAT, /* in no general register */
	PASSED_OTHERWISE,
};

/* Of a parameter, or of a function's result. */
static enum passing passing_of(Dwarf_Die *entry)
{
	Dwarf_Attribute value;
	Dwarf_Word encoding = 0;
	Dwarf_Die type;

	if (!entry_reference(entry, DW_AT_type, &type) || dwarf_peel_type(&type, &type) != 0)
		return PASSED_OTHERWISE;
	switch (dwarf_tag(&type)) {
	case DW_TAG_pointer_type:
	case DW_TAG_reference_type:
	case DW_TAG_rvalue_reference_type:
		return PASSED_AS_INTEGER;
	case DW_TAG_base_type:
	case DW_TAG_enumeration_type:
		dwarf_formudata(dwarf_attr(&type, DW_AT_encoding, &value), &encoding);
		if (encoding == DW_ATE_float || encoding == DW_ATE_complex_float)
			return PASSED_AS_FLOAT;
		return dwarf_bytesize(&type) <= 8 ? PASSED_AS_INTEGER : PASSED_OTHERWISE;
	default:
		return PASSED_OTHERWISE;
	}
}

/* The entry that has all parameters, in the order of the source. */
static Dwarf_Die origin_of(Dwarf_Die entry)
{
	Dwarf_Die origin;

	for (unsigned i = 0;
	     i < ORIGIN_LIMIT && entry_reference(&entry, DW_AT_abstract_origin, &origin); i++)
		entry = origin;
	return entry;
}

static struct operand constant_operand(Dwarf_Attribute *value)
{
	struct operand operand = { OPERAND_CONSTANT, .size = sizeof(uint64_t) };
	Dwarf_Word bits;

	/* dwarf_formudata leaves the forms of a fixed size as they are, and extends the sign of the
	 * others. */
	if (dwarf_formudata(value, &bits) != 0)
		return (struct operand){ .kind = OPERAND_UNKNOWN };
	operand.value = (int64_t)bits;
	return operand;
}

/* Only the first location is what was passed: later ones follow assignments. */
static struct operand operand_at(Dwarf_Die *parameter, uint64_t entry)
{
	static const uint8_t registers[][2] = { { DW_OP_reg5, GPR_DI }, { DW_OP_reg4, GPR_SI },
						{ DW_OP_reg1, GPR_DX }, { DW_OP_reg2, GPR_CX },
						{ DW_OP_reg8, GPR_R8 }, { DW_OP_reg9, GPR_R9 } };
	Dwarf_Addr base, start, end;
	Dwarf_Attribute value;
	Dwarf_Op *operations;
	size_t count;

	if (dwarf_attr(parameter, DW_AT_const_value, &value))
		return constant_operand(&value);
	if (dwarf_getlocations(dwarf_attr(parameter, DW_AT_location, &value), 0, &base, &start,
			       &end, &operations, &count) <= 0 ||
	    start > entry || end < entry || count != 1)
		return (struct operand){ .kind = OPERAND_UNKNOWN };
	for (size_t i = 0; i < COUNT_OF(registers); i++) {
		if (operations[0].atom == registers[i][0])
			return (struct operand){ OPERAND_REGISTER, registers[i][1],
						 .size = sizeof(uint64_t) };
	}
	return (struct operand){ .kind = OPERAND_UNKNOWN };
}

static struct operand find_in_clone(Dwarf_Die *clone, const Dwarf_Die *parameter, uint64_t entry)
{
	Dwarf_Die child;

	for (int end = dwarf_child(clone, &child); !end; end = dwarf_siblingof(&child, &child)) {
		if (origin_of(child).addr == parameter->addr)
			return operand_at(&child, entry);
	}
	return (struct operand){ .kind = OPERAND_UNKNOWN };
}

/* Arguments are numbered by the function's integer registers. A struct, as a parameter or as the
 * result, may take some of those, so counting stops there. */
static void place_by_dwarf(Dwarf_Die *clone, uint64_t entry, struct operand *arguments)
{
	Dwarf_Die function = origin_of(*clone), child;
	int language = dwarf_srclang(dwarf_diecu(clone, &child, NULL, NULL));
	size_t number = 0;

	if (language == DW_LANG_Go || language == DW_LANG_Rust ||
	    (dwarf_hasattr_integrate(&function, DW_AT_type) &&
	     passing_of(&function) == PASSED_OTHERWISE))
		return;
	for (int end = dwarf_child(&function, &child); !end && number < ARGUMENT_LIMIT;
	     end = dwarf_siblingof(&child, &child)) {
		/* After `this`, a constructor lists parameters that only one of its variants
		 * takes. */
		if (dwarf_tag(&child) == DW_TAG_GNU_formal_parameter_pack ||
		    (number && dwarf_hasattr(&child, DW_AT_artificial)))
			return;
		if (dwarf_tag(&child) != DW_TAG_formal_parameter)
			continue;
		if (passing_of(&child) == PASSED_OTHERWISE)
			return;
		if (passing_of(&child) == PASSED_AS_INTEGER)
			arguments[number++] = find_in_clone(clone, &child, entry);
	}
}

void moved_arguments_place(const struct debug_info *info, const struct function_copy *copy,
			   struct site *site)
{
	Dwarf_Die clone;

	if (copy->kind == COPY_SHAPE) {
		memmove(site->arguments, site->arguments + 1,
			sizeof(site->arguments) - sizeof(*site->arguments));
		site->arguments[ARGUMENT_LIMIT - 1].general_register = GPR_R9; /* Go's seventh */
	}
	if (copy->kind == COPY_CLONE || copy->kind == COPY_PART)
		memset(site->arguments, 0, sizeof(site->arguments));
	if (copy->kind == COPY_CLONE && debug_info_function_at(info, copy->symbol.start, &clone))
		place_by_dwarf(&clone, copy->symbol.start, site->arguments);
}
