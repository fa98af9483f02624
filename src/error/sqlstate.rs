//! The error codes that pgrecast gives or acts on.

/// Declares an enum whose variants parse from their codes, and display as them.
macro_rules! codes {
    ($(#[$about:meta])* enum $family:ident; $($(#[$doc:meta])* $name:ident = $code:literal,)*) => {
        $(#[$about])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString, strum::IntoStaticStr)]
        pub(crate) enum $family {
            $($(#[$doc])* #[strum(serialize = $code)] $name,)*
        }
    };
}

codes! {
    /// The server's own are named as in the appendix "PostgreSQL Error Codes" of its manual.
    enum SqlState;
    UnableToConnect = "08001",
    ProtocolViolation = "08P01",
    FeatureNotSupported = "0A000",
    CharacterNotInRepertoire = "22021",
    InvalidParameterValue = "22023",
    InvalidTextRepresentation = "22P02",
    NotNullViolation = "23502",
    ForeignKeyViolation = "23503",
    UniqueViolation = "23505",
    CheckViolation = "23514",
    ActiveTransaction = "25001",
    ReadOnlyTransaction = "25006",
    IdleInTransactionTimeout = "25P03",
    InvalidAuthorization = "28000",
    InvalidPassword = "28P01",
    DependentObjectsStillExist = "2BP01",
    InvalidTransactionTermination = "2D000",
    InvalidSchemaName = "3F000",
    SerializationFailure = "40001",
    StatementCompletionUnknown = "40003",
    DeadlockDetected = "40P01",
    InsufficientPrivilege = "42501",
    SyntaxError = "42601",
    DuplicateColumn = "42701",
    UndefinedColumn = "42703",
    UndefinedObject = "42704",
    DuplicateObject = "42710",
    DatatypeMismatch = "42804",
    WrongObjectType = "42809",
    UndefinedFunction = "42883",
    UndefinedTable = "42P01",
    DuplicateSchema = "42P06",
    DuplicateTable = "42P07",
    DiskFull = "53100",
    TooManyConnections = "53300",
    ObjectNotInPrerequisiteState = "55000",
    LockNotAvailable = "55P03",
    QueryCanceled = "57014",
    AdminShutdown = "57P01",
    CrashShutdown = "57P02",
    CannotConnectNow = "57P03",
    IdleSessionTimeout = "57P05",
    UndefinedFile = "58P01",
    RaiseException = "P0001",
    InternalError = "XX000",
    DataCorrupted = "XX001",
    /// Another change holds the table or the lock.
    Busy = "42Z25",
    /// `recast.fence` found a lease that is no longer the caller's.
    LeaseLost = "42Z26",
    /// A worker's transaction found its change paused or cancelled.
    Steered = "42Z27",
    /// A worker's transaction found its table changed.
    TableChanged = "42Z28",
    /// The swap found a write that was logged and not mirrored.
    NotExact = "42Z29",
    /// The swap found predicate locks on the old tables.
    Overlapped = "42Z30",
    /// A batch has given a row a key that a later batch would take.
    KeyMoved = "42Z31",
    /// The guard stopped a statement that ran as written.
    GuardTripped = "42Z40",
}

impl SqlState {
    pub fn code(self) -> &'static str {
        self.into()
    }
}

codes! {
    /// A family of codes, which share their first two characters.
    enum SqlClass;
    Connection = "08",
    Data = "22",
    Integrity = "23",
    Authorization = "28",
    TransactionRollback = "40",
    SyntaxOrAccess = "42",
    InsufficientResources = "53",
    OperatorIntervention = "57",
    System = "58",
}
