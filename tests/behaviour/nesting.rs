//! Values that are nested deeper than MongoDB takes, and than serde could follow.

use atomdoc::{
    Result,
    bson::{RawDocumentBuf, rawdoc},
    prelude::*,
};
use serde::{Deserializer, Serializer, de::IgnoredAny};

use crate::support::fails;

/// Each way in which serde nests. The levels are made up while encoding, so that dropping or
/// cloning the value does not recurse.
#[derive(Debug, Clone, Copy)]
enum Deep {
    Struct(u32),
    Flattened(u32),
    Map(u32),
    List(u32),
    Tuple(u32),
    NewtypeVariant(u32),
    TupleVariant(u32),
    StructVariant(u32),
}

impl<'de> Deserialize<'de> for Deep {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        IgnoredAny::deserialize(from).map(|_| Self::Map(1))
    }
}

impl Serialize for Deep {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Struct {
            next: Option<Deep>,
        }
        #[derive(Serialize)]
        struct Flattened {
            #[serde(flatten)]
            rest: Struct,
        }
        #[derive(Serialize)]
        enum Variant {
            Newtype(Option<Deep>),
            Tuple((), Option<Deep>),
            Struct { next: Option<Deep> },
        }
        let next = |levels: u32, form: fn(u32) -> Self| (levels > 1).then(|| form(levels - 1));
        match *self {
            Self::Struct(n) => Struct { next: next(n, Self::Struct) }.serialize(to),
            Self::Flattened(n) => {
                Flattened { rest: Struct { next: next(n, Self::Flattened) } }.serialize(to)
            }
            Self::Map(n) => to.collect_map([("next", next(n, Self::Map))]),
            Self::List(n) => to.collect_seq([next(n, Self::List)]),
            Self::Tuple(n) => (next(n, Self::Tuple),).serialize(to),
            Self::NewtypeVariant(n) => {
                Variant::Newtype(next(n, Self::NewtypeVariant)).serialize(to)
            }
            Self::TupleVariant(n) => Variant::Tuple((), next(n, Self::TupleVariant)).serialize(to),
            Self::StructVariant(n) => {
                Variant::Struct { next: next(n, Self::StructVariant) }.serialize(to)
            }
        }
    }
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "trees")]
struct Tree {
    #[serde(rename = "_id")]
    id: i32,
    #[document(unique)]
    root: Deep,
}

#[atomdoc::test]
async fn a_value_of_any_depth_is_refused_wherever_it_is_given(db: Database) -> Result<()> {
    use Deep::*;
    let trees = db.repository::<Tree>().await?;
    let forms = [Struct, Flattened, Map, List, Tuple, NewtypeVariant, TupleVariant, StructVariant];
    for root in forms.map(|form| form(u32::MAX)) {
        let (tree, set) = (Tree { id: 1, root }, |root| Tree::update().set(Tree::ROOT, root));
        fails(trees.insert_one(&tree).await, ErrorKind::Limit);
        fails(trees.upsert_document(&tree).await, ErrorKind::Limit);
        fails(trees.bulk().replace_one(Tree::by_id(1), &tree).await, ErrorKind::Limit);
        fails(trees.count(Tree::ROOT.eq(root)).await, ErrorKind::Limit);
        fails(trees.count(Tree::ROOT.is_in([root, root])).await, ErrorKind::Limit);
        fails(trees.get(Tree::by_root(root)).await, ErrorKind::Limit);
        fails(trees.update_one(Tree::by_id(1), set(root)).await, ErrorKind::Limit);
        fails(trees.update_one(Tree::by_id(1), set(Map(1))).once(root).await, ErrorKind::Limit);
        fails(db.counter("n").for_tenant(root).next().await, ErrorKind::Limit);
    }
    Ok(())
}

#[atomdoc::test]
async fn each_form_may_be_as_deep_as_mongodb_stores(db: Database) -> Result<()> {
    use Deep::*;
    let trees = db.repository::<Tree>().await?;
    // A tuple variant and a struct variant each take two levels.
    let roots = [Struct(179), Flattened(179), List(179), NewtypeVariant(179), TupleVariant(89)];
    for root in roots {
        trees.insert_one(&Tree { id: 1, root }).await?;
        trees.delete_one(Tree::by_id(1)).await?;
    }
    Ok(())
}

#[atomdoc::test]
async fn raw_bson_inside_a_document_counts_too(db: Database) -> Result<()> {
    #[derive(Serialize, Deserialize, Document)]
    #[document(collection = "events")]
    struct Event {
        #[serde(rename = "_id")]
        id: i32,
        #[document(set_on_insert)]
        body: RawDocumentBuf,
        #[document(version)]
        version: i64,
    }

    let events = db.repository::<Event>().await?;
    events.insert_one(&Event { id: 1, body: rawdoc! {}, version: 1 }).await?;
    let deepen = |event: &mut Event| {
        event.body = (0..10_000).fold(rawdoc! {}, |inner, _| rawdoc! { "a": inner });
    };
    fails(events.modify(Event::by_id(1), deepen).await, ErrorKind::Limit);
    Ok(())
}
