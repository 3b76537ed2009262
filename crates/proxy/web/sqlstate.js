// Names for the SQLSTATEs that applications meet most, and for the classes of the rest.

/** @type {Record<string, string>} */
const NAMES = {
  "08006": "Connection lost while running",
  "22001": "Value too long",
  "22003": "Number out of range",
  "22012": "Division by zero",
  "22P02": "Invalid text for a type",
  "23502": "Not-null violation",
  "23503": "Foreign key violation",
  "23505": "Unique violation",
  "23514": "Check violation",
  "25006": "Read-only transaction",
  "25P02": "Transaction already failed",
  "26000": "Unknown prepared statement",
  "40001": "Serialization failure",
  "40P01": "Deadlock",
  "42501": "Insufficient privilege",
  "42601": "Syntax error",
  "42703": "Undefined column",
  "42883": "Undefined function",
  "42P01": "Undefined table",
  "55P03": "Lock not available",
  "57014": "Cancelled or timed out",
  "57P01": "Ended by an administrator",
  "08": "Connection exception",
  "0A": "Feature not supported",
  "22": "Data exception",
  "23": "Constraint violation",
  "25": "Invalid transaction state",
  "40": "Transaction rolled back",
  "42": "Syntax or access rule violation",
  "53": "Insufficient resources",
  "54": "Program limit exceeded",
  "55": "Object in the wrong state",
  "57": "Operator intervention",
  P0: "Raised in PL/pgSQL",
  XX: "Internal error",
};

/** @param {string} code */
export function sqlstateName(code) {
  return NAMES[code] ?? NAMES[code.slice(0, 2)] ?? "";
}
