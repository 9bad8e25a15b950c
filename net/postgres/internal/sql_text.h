// What can be told from SQL's text without parsing it. Each answer errs on the safe side, so words
// in strings and comments count too.

#ifndef WEFT_NET_POSTGRES_INTERNAL_SQL_TEXT_H_
#define WEFT_NET_POSTGRES_INTERNAL_SQL_TEXT_H_

#include <string_view>
#include <vector>

namespace weft::postgres::internal {

bool MayBeSeveralStatements(std::string_view sql);

// In any case.
bool HasWord(std::string_view sql, std::string_view wanted);

// Whether it could commit the transaction that is open.
bool MayEndTransaction(std::string_view sql);

// The words that have a dot in them, as the name of a custom setting does.
std::vector<std::string_view> DottedWords(std::string_view text);

}  // namespace weft::postgres::internal

#endif  // WEFT_NET_POSTGRES_INTERNAL_SQL_TEXT_H_
