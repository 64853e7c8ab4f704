//! The derive macros of atomdoc. Use them through `atomdoc`, which re-exports them.
//!
//! Each one parses its input into a model, checks it, and emits names and thin impls. All
//! behaviour is in `atomdoc-core`.

// The crate in `core/sample` runs the examples below. Its `build.rs` says why.
#![cfg(not(doctest))]

mod case;
mod check;
mod emit;
mod model;
mod parse;
mod test;
mod types;

use model::Kind;
use proc_macro::TokenStream;
use syn::{DeriveInput, parse_macro_input};

/// Gives a struct or a tagged enum a collection, a constant for each field, and a key for `_id` and
/// for each unique index.
///
/// ```
/// # atomdoc_sample::example!(db => {
/// #[derive(Serialize, Deserialize, Document)]
/// #[document(collection = "books")]
/// struct Book {
///     #[serde(rename = "_id")]
///     id: i64,
///     title: String,
/// }
///
/// let books = db.repository::<Book>().await?;
/// books.insert_one(&Book { id: 1, title: "Emma".into() }).await?;
/// assert!(books.exists(Book::TITLE.starts_with("Em")).await?);
/// assert_eq!(books.get(Book::by_id(1)).required().await?.title, "Emma");
/// # });
/// ```
///
/// `collection` is required, and takes any constant expression. The other attributes follow. In the
/// examples, `db` is a `Database` and `atomdoc::prelude::*` is in scope.
///
/// # Which updates a field allows
///
/// | Attribute | An update can |
/// |---|---|
/// | None, or `set` | `set` it, and use `min`, `max`, `unset` and the array operators |
/// | `set_on_insert` | Give it a value in a new document, and never change it. It is *write-once* |
/// | `inc` | `inc` and `dec` it, but not `set` it, so that no writer overwrites another's count |
/// | `set, inc` | Do both, and `mul` it |
///
/// ```
/// # atomdoc_sample::example!(db => {
/// #[derive(Serialize, Deserialize, Document)]
/// #[document(collection = "products")]
/// struct Product {
///     #[serde(rename = "_id")]
///     sku: String,
///     #[document(set_on_insert)]
///     maker: String,
///     #[document(inc)]
///     stock: i64,
///     #[document(set, inc)]
///     cents: i64,
/// }
///
/// let products = db.repository::<Product>().await?;
/// let delivery = Product::update()
///     .set_on_insert(Product::MAKER, "Acme")
///     .inc(Product::STOCK, 10)
///     .set(Product::CENTS, 250);
/// products.upsert(Product::by_id("tea"), delivery.clone()).await?;
/// assert_eq!(products.find_one_and_upsert(Product::by_id("tea"), delivery).await?.stock, 20);
/// # });
/// ```
///
/// # Fields that the library fills
///
/// | Attribute | The field holds |
/// |---|---|
/// | `version` | 1 at first, and 1 more after each update. `save` and `modify` need it |
/// | `created_at`, `updated_at` | When the document was created, and when it was last written |
/// | `deleted_at` | When it was deleted. A delete then only sets this, and reads skip the document |
/// | `auto_increment` | The next number of a counter. The field gets a unique index |
/// | `generate = path` | What that function gives for a new document |
///
/// No update can write the first four. `create` takes a struct without any of them, which is named
/// `NewPost` for `Post`.
///
/// ```
/// # atomdoc_sample::example!(db => {
/// fn draft_slug() -> String {
///     "draft".to_owned()
/// }
///
/// #[derive(Serialize, Deserialize, Document)]
/// #[document(collection = "posts")]
/// struct Post {
///     #[serde(rename = "_id")]
///     #[document(auto_increment)]
///     id: i64,
///     title: String,
///     #[document(generate = draft_slug)]
///     slug: String,
///     #[document(version)]
///     version: i64,
///     #[document(created_at)]
///     created_at: DateTime,
///     #[document(updated_at)]
///     updated_at: DateTime,
///     #[document(deleted_at)]
///     deleted_at: Option<DateTime>,
/// }
///
/// let posts = db.repository::<Post>().await?;
/// let post = posts.create(NewPost { title: "Hello".into() }).await?;
/// assert_eq!((post.id, &*post.slug, post.version), (1, "draft", 1));
/// assert_eq!(post.created_at, post.updated_at);
///
/// posts.delete_one(Post::by_id(1)).await?;
/// assert!(posts.with_deleted().get(Post::by_id(1)).required().await?.deleted_at.is_some());
/// # });
/// ```
///
/// `new` on the struct asks for the `New…` struct even if there is no such field. It can also give
/// that struct a name and derives.
///
/// ```
/// # atomdoc_sample::example!(db => {
/// #[derive(Serialize, Deserialize, Document)]
/// #[document(collection = "comments", new(name = Draft, derive(Deserialize)))]
/// struct Comment {
///     #[serde(rename = "_id")]
///     id: ObjectId,
///     text: String,
/// }
///
/// let draft: Draft = serde_json::from_str(r#"{"text": "Nice"}"#)?;
/// assert_eq!(db.repository::<Comment>().await?.create(draft).await?.text, "Nice");
/// # });
/// ```
///
/// # Tenants and numbers
///
/// With `tenant` on a field, you must call `for_tenant` or `all_tenants` before you can query.
/// `auto_increment` takes three options: `per_tenant` numbers each tenant from 1, `gapless` draws
/// the number in your transaction so that a rollback gives it back, and `counter` names the
/// counter.
///
/// ```
/// # atomdoc_sample::example!(db => {
/// #[derive(Serialize, Deserialize, Document)]
/// #[document(collection = "bills")]
/// struct Bill {
///     #[document(tenant)]
///     org: String,
///     #[document(auto_increment(per_tenant, gapless, counter = "bills"))]
///     number: i64,
///     cents: i64,
/// }
///
/// let bills = db.repository::<Bill>().await?;
/// for org in ["acme", "zenith"] {
///     let bills = bills.for_tenant(org);
///     let bill = db.transaction(async || bills.create(NewBill { cents: 990 }).await).await?;
///     assert_eq!((&*bill.org, bill.number), (org, 1));
/// }
/// # });
/// ```
///
/// # Indexes
///
/// Opening the repository creates them. `unique` and `index` go on a field, or on the struct with a
/// list of fields, where `-` means descending. A unique index also gives a key, such as `by_email`.
/// `ttl` on a date deletes the document that long after it, in `s`, `m`, `h` or `d`.
///
/// In their parentheses, `unique` and `index` take the options `name`, `partial` and `collation`.
/// `index` also takes `sparse = true` and `hidden = true`.
///
/// ```
/// # atomdoc_sample::example!(db => {
/// #[derive(Serialize, Deserialize, Document)]
/// #[document(collection = "members", unique(team, shirt), index(team, -joined))]
/// #[document(unique(team, name = "one_captain", partial = Self::CAPTAIN.eq(true)))]
/// struct Member {
///     #[document(unique(collation = Collation::new("en").ignore_case()))]
///     email: String,
///     team: String,
///     shirt: i32,
///     captain: bool,
///     #[document(index)]
///     joined: DateTime,
///     #[document(ttl = "30d")]
///     left: Option<DateTime>,
/// }
///
/// let captain = |email: &str, shirt| {
///     let (email, team) = (email.into(), "red".into());
///     Member { email, team, shirt, captain: true, joined: db.now(), left: None }
/// };
/// let members = db.repository::<Member>().await?;
/// members.insert_one(&captain("ada@example.com", 7)).await?;
/// assert!(members.exists(Member::by_email("ADA@example.com")).await?);
/// assert!(members.exists(Member::by_team_and_shirt("red", 7)).await?);
///
/// let error = members.insert_one(&captain("bo@example.com", 9)).await.unwrap_err();
/// assert_eq!(error.index(), Some("one_captain"));
/// # });
/// ```
///
/// There are four more kinds of index. `text` allows `search`, and takes weights and a `language`.
/// `geo` allows `near`. `hashed` serves only equality. `wildcard` covers every value in a map or a
/// struct.
///
/// ```
/// # atomdoc_sample::example!(db => {
/// use std::collections::BTreeMap;
///
/// use atomdoc::geo::Point;
///
/// #[derive(Serialize, Deserialize, Document)]
/// #[document(collection = "cafes", index(text(name = 5, about), language = "english"))]
/// #[document(index(geo(location)), index(hashed(name)), index(wildcard(facts)))]
/// struct Cafe {
///     name: String,
///     about: String,
///     location: Point,
///     facts: BTreeMap<String, String>,
/// }
///
/// let cafes = db.repository::<Cafe>().await?;
/// let (name, about) = ("Luigi".into(), "Cakes and coffee".into());
/// let location = Point::lng_lat(4.9, 52.4)?;
/// cafes.insert_one(&Cafe { name, about, location, facts: BTreeMap::new() }).await?;
/// assert_eq!(cafes.search("cake").count().await?, 1);
/// assert_eq!(cafes.near(Cafe::LOCATION, location).count().await?, 1);
/// # });
/// ```
///
/// # Invariants
///
/// `invariant` names a filter that every document must match. The database checks it, so it also
/// holds for raw writes and for other programs.
///
/// ```
/// # atomdoc_sample::example!(db => {
/// #[derive(Serialize, Deserialize, Document)]
/// #[document(collection = "stock", invariant(in_stock = Self::AVAILABLE.gte(0)))]
/// struct Stock {
///     available: i32,
/// }
///
/// let stock = db.repository::<Stock>().await?;
/// let error = stock.insert_one(&Stock { available: -1 }).await.unwrap_err();
/// assert_eq!((error.kind(), error.rule()), (ErrorKind::Invariant, Some("in_stock")));
/// # });
/// ```
///
/// # Reacting to changes
///
/// `watch` allows change streams. `on_change` names a *hook*: a function that is called for each
/// changed document, in one transaction with the write. A document that expires by its `ttl` calls
/// no hook, so a type with both must say `expires_unseen`.
///
/// ```
/// # atomdoc_sample::example!(db => {
/// use atomdoc::Change;
///
/// #[derive(Serialize, Deserialize, Document)]
/// #[document(collection = "sessions", watch, on_change = count_logins, expires_unseen)]
/// struct Session {
///     #[document(ttl = "1h")]
///     started: DateTime,
/// }
///
/// async fn count_logins(db: &Database, change: &Change<Session>) -> atomdoc::Result<()> {
///     if let Change::Inserted(_) = change {
///         db.counter("logins").gapless().next().await?;
///     }
///     Ok(())
/// }
///
/// let sessions = db.repository::<Session>().await?;
/// let mut changes = sessions.watch(Filter::all()).await?;
/// sessions.insert_one(&Session { started: db.now() }).await?;
/// assert_eq!(db.counter("logins").current().await?, 1);
/// assert!(matches!(changes.try_next().await?.unwrap().change, Change::Inserted(_)));
/// # });
/// ```
///
/// # Kinds of collection
///
/// | Attribute | The collection |
/// |---|---|
/// | `capped(bytes = .., documents = ..)` | Keeps only the newest documents. `documents` is optional |
/// | `time_series(time = .., meta = .., granularity = ..)` | Packs measurements, which cannot be changed. Only `time` is required |
/// | `clustered` | Stores its documents in the order of their `_id`s |
/// | `shard_key(a, hashed(b))` | Is sharded by these fields, if the server is a `mongos` |
///
/// ```
/// # atomdoc_sample::example!(db => {
/// #[derive(Serialize, Deserialize, Document)]
/// #[document(collection = "log", capped(bytes = 1_000_000, documents = 2))]
/// struct Entry {
///     number: i32,
/// }
///
/// #[derive(Serialize, Deserialize, Document)]
/// #[document(collection = "readings")]
/// #[document(time_series(time = at, meta = sensor, granularity = "minutes"))]
/// struct Reading {
///     at: DateTime,
///     sensor: String,
/// }
///
/// #[derive(Serialize, Deserialize, Document)]
/// #[document(collection = "meters", clustered, shard_key(hashed(id)))]
/// struct Meter {
///     #[serde(rename = "_id")]
///     id: i64,
/// }
///
/// let log = db.repository::<Entry>().await?;
/// log.insert_many([1, 2, 3].map(|number| Entry { number })).await?;
/// assert_eq!(log.distinct(Entry::NUMBER, Filter::all()).await?, [2, 3]);
///
/// let readings: atomdoc::Series<Reading> = db.repository::<Reading>().await?;
/// readings.insert_one(&Reading { at: db.now(), sensor: "roof".into() }).await?;
/// assert_eq!(db.repository::<Meter>().await?.insert_one(&Meter { id: 7 }).await?, 7);
/// # });
/// ```
///
/// # Fields that are stored in a form of your own
///
/// The compiler cannot see what a `#[serde(with)]` module or another crate's type stores, so it
/// allows no ranges or sorts on such a field. `ordered` promises that the stored form sorts as the
/// value does. `date` promises that it is a BSON date.
///
/// ```
/// # atomdoc_sample::example!(db => {
/// use std::time::SystemTime;
///
/// /// Stands for a module of your own that stores a BSON date.
/// use atomdoc::date as my_date;
///
/// #[derive(Serialize, Deserialize)]
/// struct Floor(i32);
///
/// #[derive(Serialize, Deserialize, Document)]
/// #[document(collection = "rooms")]
/// struct Room {
///     #[document(ordered)]
///     floor: Floor,
///     #[serde(with = "my_date")]
///     #[document(date)]
///     cleaned: SystemTime,
/// }
///
/// let rooms = db.repository::<Room>().await?;
/// rooms.insert_one(&Room { floor: Floor(3), cleaned: SystemTime::UNIX_EPOCH }).await?;
/// let due = Room::FLOOR.gt(Floor(2)) & Room::CLEANED.lt(SystemTime::now());
/// assert_eq!(rooms.count(due).await?, 1);
/// # });
/// ```
///
/// # A renamed dependency
///
/// If your `Cargo.toml` gives atomdoc another name, say so with `crate`. The other derives and
/// `#[atomdoc::test]` take it too.
///
/// ```
/// # atomdoc_sample::example!(=> {
/// use atomdoc as odm;
///
/// #[derive(Serialize, Deserialize, Document)]
/// #[document(collection = "tags", crate = odm)]
/// struct Tag {
///     name: String,
/// }
///
/// assert_eq!(Tag::COLLECTION, "tags");
/// # });
/// ```
#[proc_macro_derive(Document, attributes(document))]
pub fn derive_document(input: TokenStream) -> TokenStream {
    derive(&parse_macro_input!(input), Kind::Document)
}

/// Gives field constants to a struct, an enum or a newtype that is stored inside documents. Reach
/// them with `.dot(..)`. An enum also gets a constant for each variant.
///
/// Its fields take `set`, `set_on_insert`, `inc`, `ordered` and `date`, as those of a [`Document`]
/// do. Indexes and everything else are declared on the document.
///
/// ```
/// # atomdoc_sample::example!(db => {
/// #[derive(Serialize, Deserialize, Embedded)]
/// struct Votes {
///     #[document(inc)]
///     up: i64,
/// }
///
/// #[derive(Serialize, Deserialize, Embedded)]
/// #[serde(tag = "kind")]
/// enum Status {
///     Open,
///     Closed { by: String },
/// }
///
/// #[derive(Serialize, Deserialize, Document)]
/// #[document(collection = "polls", index(Self::VOTES.dot(Votes::UP)))]
/// struct Poll {
///     votes: Votes,
///     status: Status,
/// }
///
/// let polls = db.repository::<Poll>().await?;
/// polls.insert_one(&Poll { votes: Votes { up: 0 }, status: Status::Open }).await?;
///
/// let vote = Poll::update().inc(Poll::VOTES.dot(Votes::UP), 1);
/// let poll = polls.find_one_and_update(Poll::STATUS.is(Status::OPEN), vote).required().await?;
/// assert_eq!(poll.votes.up, 1);
/// assert!(!polls.exists(Poll::STATUS.dot(Status::BY).eq("Ada")).await?);
/// # });
/// ```
#[proc_macro_derive(Embedded, attributes(document))]
pub fn derive_embedded(input: TokenStream) -> TokenStream {
    derive(&parse_macro_input!(input), Kind::Embedded)
}

/// Makes a struct that holds some of a document's fields, for `.select::<P>()`.
///
/// `#[projection(of = User)]` names the document type. Each field must have the name and the type
/// that it has there. It is decoded by the serde attributes that it has there.
///
/// ```
/// # atomdoc_sample::example!(users => {
/// #[derive(Projection)]
/// #[projection(of = User)]
/// struct Contact {
///     id: i64,
///     email: String,
/// }
///
/// let contact = users.get(User::by_id(1)).select::<Contact>().required().await?;
/// assert_eq!((contact.id, &*contact.email), (1, "ada@example.com"));
/// # });
/// ```
#[proc_macro_derive(Projection, attributes(projection))]
pub fn derive_projection(input: TokenStream) -> TokenStream {
    let input = parse_macro_input!(input);
    expand(|errors| Some(emit::projection(&parse::projection(&input, errors)?)))
}

/// Makes a struct for the body of a request that changes some fields. Pass it to `Update::patch`.
/// The derive also implements `Deserialize`, because serde's own cannot tell null from absent.
///
/// `#[patch(of = User)]` names the document type. Each field has the name that it has there, and
/// its type inside one more `Option`. A field that the body lacks stays as it is. Null clears an
/// `Option`, and is an error for any other field.
///
/// ```
/// # atomdoc_sample::example!(users => {
/// #[derive(Patch)]
/// #[patch(of = User)]
/// #[serde(deny_unknown_fields)]
/// struct UserPatch {
///     #[serde(rename = "displayName")]
///     name: Option<String>,
///     age: Option<i32>,
///     nickname: Option<Option<String>>,
/// }
///
/// // Ada is 36, and has a nickname.
/// let body: UserPatch = serde_json::from_str(r#"{"displayName": "Ada L.", "nickname": null}"#)?;
/// let update = User::update().patch(&body);
/// let ada = users.find_one_and_update(User::by_id(1), update).required().await?;
/// assert_eq!((&*ada.name, ada.age, ada.nickname), ("Ada L.", 36, None));
///
/// assert!(serde_json::from_str::<UserPatch>(r#"{"age": null}"#).is_err());
/// # });
/// ```
///
/// Serde's `rename`, `rename_all`, `alias`, `skip`, `with` and `deny_unknown_fields` say how the
/// body is read.
#[proc_macro_derive(Patch, attributes(patch, serde))]
pub fn derive_patch(input: TokenStream) -> TokenStream {
    let input = parse_macro_input!(input);
    expand(|errors| Some(emit::patch(&parse::patch(&input, errors)?)))
}

/// Runs an `async fn name(db: Database)` as two tests, each in a database of its own. It needs the
/// `testing` feature.
///
/// ```
/// # // A doctest has no `cfg(test)`, so this keeps a plain copy of the function to run.
/// # macro_rules! keep { (#[$test:meta] $($item:tt)*) => { #[$test] $($item)* $($item)* } }
/// use atomdoc::prelude::*;
///
/// # keep! {
/// #[atomdoc::test]
/// async fn tickets_start_at_one(db: Database) -> atomdoc::Result<()> {
///     assert_eq!(db.counter("tickets").next().await?, 1);
///     Ok(())
/// }
/// # }
/// # atomdoc::testing::in_memory(tickets_start_at_one);
/// ```
///
/// `name::memory` always runs. `name::mongodb` runs on the server in `ATOMDOC_TEST_URI`, and
/// removes its database afterwards. Without that variable it is reported as ignored.
///
/// The function returns `()` or a `Result`, and can have `#[ignore]` or `#[should_panic]`. If you
/// have renamed the dependency, write `#[odm::test(crate = odm)]`.
#[proc_macro_attribute]
pub fn test(arguments: TokenStream, function: TokenStream) -> TokenStream {
    let expanded = test::expand(arguments.into(), parse_macro_input!(function));
    expanded.unwrap_or_else(syn::Error::into_compile_error).into()
}

fn derive(input: &DeriveInput, kind: Kind) -> TokenStream {
    // Emitting in spite of errors keeps one typo from failing every use of the type as well.
    expand(|errors| {
        let mut model = parse::model(input, kind, errors)?;
        check::model(&mut model, errors);
        check::has_distinct_constants(&model, errors).then(|| emit::model(&model))
    })
}

fn expand(emit: impl FnOnce(&mut Errors) -> Option<proc_macro2::TokenStream>) -> TokenStream {
    let mut errors = Errors::default();
    let mut output = emit(&mut errors).unwrap_or_default();
    output.extend(errors.0.into_iter().map(syn::Error::into_compile_error));
    output.into()
}

/// Gathers every mistake, so that they are reported together.
#[derive(Default)]
struct Errors(Vec<syn::Error>);

impl Errors {
    fn add(&mut self, at: proc_macro2::Span, message: impl std::fmt::Display) {
        self.0.push(syn::Error::new(at, message));
    }

    fn keep<T>(&mut self, result: syn::Result<T>) -> Option<T> {
        result.map_err(|error| self.0.push(error)).ok()
    }
}
